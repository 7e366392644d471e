"""What changed from one release to another, as the JSON that `show --against` prints. Pure."""

from collections.abc import Iterator
from typing import Any

from variantkit.model.policy.variants import Variants
from variantkit.model.release.part import Part
from variantkit.release.sbom.provenance import Details, origin_of
from variantkit.release.show.coverage import Support, coverage
from variantkit.repo.artifacts import IndexEntry
from variantkit.repo.index import Release

Json = dict[str, Any]


def requirements_of(part: Part) -> Json:
    needs = part.requires.model_dump(mode="json") | {"unjudged": list(part.requires.unjudged)}
    return {name: value for name, value in needs.items() if value}


def name_and_platform(entry: IndexEntry) -> Json:
    return {"name": entry.name, "platform": entry.part.platform if entry.part else None}


def _differences(before: Json, after: Json) -> Json:
    pairs = {name: {"before": before.get(name), "after": after.get(name)} for name in before | after}
    return {name: pair for name, pair in pairs.items() if pair["before"] != pair["after"]}


def _facts(release: Release, details: Details, labels: set[str]) -> Json:
    """Tools are compared only for parts in both releases. Otherwise an added part would look like a new compiler."""
    common = [details[entry.digest] for entry in release.entries if entry.label in labels]
    facts: Json = {
        "programs": list(release.engine.programs),
        "tools": sorted({tool for each in common for tool in each.tools}),
    }
    if origin := origin_of(release, details):
        facts |= {"source": str(origin.source), "upstream": origin.upstream, "patches": list(origin.patches)}
    return {name: value for name, value in facts.items() if value}


def _compare_part(before: IndexEntry | None, after: IndexEntry | None) -> Json:
    old, new = (each.part if each and isinstance(each.part, Part) else None for each in (before, after))
    return name_and_platform(next(filter(None, (after, before)))) | {
        "change": "added" if before is None else "dropped" if after is None else "rebuilt",
        "requires": _differences(requirements_of(old), requirements_of(new)) if old and new else {},
        "download_bytes": {"before": old and old.download_bytes, "after": new and new.download_bytes},
    }


def _compare_support(before: Release, after: Release, variants: Variants) -> Iterator[Json]:
    engine = after.engine.name
    earlier = {row.subject: row for row in coverage(engine, before.parts, variants, also=after.parts)}
    later = {row.subject: row for row in coverage(engine, after.parts, variants, also=before.parts)}
    for subject in later | earlier:
        old, new = (rows.get(subject) or Support(*subject, part=None) for rows in (earlier, later))
        if (old.part or new.part) and old != new:
            change = "gained" if old.part is None else "lost" if new.part is None else "changed"
            yield {"change": change, "before": old.to_json(), "after": new.to_json()}


def compare(before: Release, after: Release, details: Details, variants: Variants) -> Json:
    """Both must be whole releases, or the parts that a partial mirror lacks would look dropped."""
    old, new = ({entry.label: entry for entry in release.entries} for release in (before, after))
    in_both = old.keys() & new.keys()
    unchanged = {label for label in in_both if old[label].digest == new[label].digest}
    known = {label for label in in_both if old[label].digest in details and new[label].digest in details}
    return {
        "against": before.engine.release,
        "digest": before.digest,
        "facts": _differences(_facts(before, details, known), _facts(after, details, known)),
        "parts": [_compare_part(old.get(label), new.get(label)) for label in new | old if label not in unchanged],
        "unchanged_parts": len(unchanged),
        "support": list(_compare_support(before, after, variants)),
    }
