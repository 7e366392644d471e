"""The tables that `show` prints, made from its JSON so that the two cannot disagree. Pure."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from variantkit.model.install.cost import size
from variantkit.model.policy.variants import Variants
from variantkit.release.show.comparison import Json
from variantkit.release.show.coverage import CPU

Row = tuple[str, ...]
Section = tuple[str, list[Row]]
"""A heading and its table."""

_DEVICES_WIDTH = 28
_SIGNATURE_TEXT = {
    "verified": "signed by the trusted key or identity",
    "unchecked": "signed, but not verified",
    "unsigned": "not signed",
    "unreadable": "its signatures are lost or damaged",
}


def _words(value: Any) -> str:  # noqa: ANN401 - any JSON value
    return ", ".join(value) if isinstance(value, list) else str(value or "none")


def _status(shown: Json) -> str:
    if shown["yanked"]:
        return f"YANKED: {shown['yanked']['reason'] or 'the reason is unknown'}"
    own = f"{shown['version']}-{shown['revision']}"
    channels = [
        f"current in {channel}" if head == own else f"in {channel}, which offers {head or 'nothing'}"
        for channel, head in shown["channels"].items()
    ]
    return "; ".join(channels) or "unpromoted, so installed only by its version"


def _summary(shown: Json) -> Iterator[Row]:
    yield "from", shown["from"] + (", a partial mirror" if shown["partial"] else "")
    yield "digest", shown["digest"]
    yield "status", _status(shown)
    yield "signature", _SIGNATURE_TEXT[shown["signature"]]
    yield "SBOM", _SIGNATURE_TEXT[shown["sbom"]] if shown["sbom"] else "none; --sbom makes one"
    yield "programs", _words(shown["programs"])
    if source := shown["source"]:
        commit = source["pin"].get("upstream_commit")
        yield "source", source["summary"]
        yield "upstream", (source["upstream"] or "not recorded") + (f" at {commit}" if commit else "")
        yield "patches", _words(source["patches"] or None)
    else:
        yield "source", "not recorded" + (": it was packed from binaries built elsewhere" if shown["packed"] else "")
    run = shown["ci_run"]
    yield "CI run", f"{run['url']}, on commit {run['commit']}" if run else "not recorded"


def _part(part: Json) -> Row:
    if part["skipped"]:
        return part["name"], "", "", "needs a newer variantkit; this one never installs it"
    # A CPU part's flags follow from its name.
    implied = ("libc", "cpu_flags") if part["kind"] == CPU else ("libc",)
    needs = [f"{name} {_words(value)}" for name, value in part["requires"].items() if name not in implied]
    if part["requires"].get("libc") == "musl":
        needs.append("musl")
    remark = "; ".join(needs) if part["present"] else "not in this mirror"
    return part["name"], size(part["download_bytes"]), size(part["installed_bytes"]), remark


def _by_platform(items: Iterable[Json]) -> dict[str, list[Json]]:
    grouped = defaultdict(list)
    for item in items:
        grouped[item["platform"] or "no platform"].append(item)
    return grouped


def _parts(shown: Json) -> Iterator[Section]:
    for platform, parts in _by_platform(shown["parts"]).items():
        total = size(sum(part["download_bytes"] or 0 for part in parts))
        rows = [("part", "download", "installed", "needs and targets"), *map(_part, parts)]
        yield f"Parts for {platform} ({len(parts)}, {total})", rows


def _answer(support: Json) -> str:
    return ": ".join(filter(None, (support["part"], support["note"])))


def _device_rows(answers: Iterable[tuple[Json, str, str]], titles: Mapping[str, str]) -> list[Row]:
    """Devices with one verdict and one answer share a row."""
    grouped = defaultdict(list)
    for support, verdict, answer in answers:
        grouped[support["kind"], verdict, answer].append(support["device"])
    rows: list[Row] = []
    for (kind, verdict, answer), devices in grouped.items():
        first, *more = textwrap.wrap(" ".join(devices), _DEVICES_WIDTH, break_long_words=False)
        rows += [(titles.get(kind, kind), first, verdict, answer), *(("", line, "", "") for line in more)]
    return rows


def _verdict(support: Json) -> str:
    if not support["served"]:
        return "NOT served"
    return "falls back" if support["fallback"] else "served"


def _support(shown: Json, titles: Mapping[str, str]) -> Iterator[Section]:
    place = " from this mirror" if shown["partial"] else ""
    for platform, rows in _by_platform(shown["support"]).items():
        answers = ((row, _verdict(row), _answer(row)) for row in rows)
        yield f"Served on {platform}{place}", _device_rows(answers, titles)
    if shown["platforms_not_served"]:
        yield f"NOT served{place}: {_words(shown['platforms_not_served'])}", []


def _toolchains(shown: Json) -> Section:
    tools: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for toolchain in shown["toolchains"]:
        tools[toolchain["platform"], toolchain["name"]] |= dict.fromkeys(toolchain["tools"])
    return "Toolchains", [(*which, tool) for which, used in tools.items() for tool in used or ["not recorded"]]


def _from_to(pair: Json) -> str:
    return f"{_words(pair['before'])} -> {_words(pair['after'])}"


def _part_change(change: Json) -> Row:
    sizes = " -> ".join(size(count) for count in change["download_bytes"].values() if count is not None)
    needs = "; ".join(f"{name} {_from_to(pair)}" for name, pair in change["requires"].items())
    return change["change"], change["platform"] or "", change["name"], sizes, needs


def _support_change(change: Json) -> tuple[Json, str, str]:
    before, after = change["before"], change["after"]
    answers = {"gained": _answer(after), "lost": f"had {before['part']}"}
    answer = answers.get(change["change"], f"{_answer(before)} -> {_answer(after)}")
    return after, "LOST" if change["change"] == "lost" else change["change"], answer


def _comparison(comparison: Json, titles: Mapping[str, str]) -> Iterator[Section]:
    against = comparison["against"]
    facts: list[Row] = [(name, _from_to(pair)) for name, pair in comparison["facts"].items()]
    yield f"Against {against}", facts or [("the same source, patches, programs and tools",)]
    yield (
        f"Parts against {against} ({comparison['unchanged_parts']} unchanged)",
        list(map(_part_change, comparison["parts"])),
    )
    by_platform = _by_platform(each | {"platform": each["after"]["platform"]} for each in comparison["support"])
    for platform, rows in by_platform.items():
        yield f"Served on {platform}, against {against}", _device_rows(map(_support_change, rows), titles)
    if not by_platform:
        yield f"The same CPUs and GPUs are served as by {against}", []


def sections(shown: Json, variants: Variants) -> list[Section]:
    titles = {CPU: "CPU"} | {name: runtime.title for name, runtime in variants.runtimes.items()}
    return [
        (f"{shown['engine']} {shown['version']}-{shown['revision']}", list(_summary(shown))),
        *_parts(shown),
        *_support(shown, titles),
        _toolchains(shown),
        *(_comparison(shown["changes"], titles) if shown["changes"] else ()),
    ]
