"""An overview as the JSON that `show --json` prints, and that its text is made from. Pure."""

from collections import defaultdict
from typing import Any

from variantkit.model.release.part import Part
from variantkit.release.sbom.provenance import origin_of
from variantkit.release.show.comparison import Comparison, requirements_of
from variantkit.release.show.overview import Overview
from variantkit.repo.entries import IndexEntry

Json = dict[str, Any]


def _named(entry: IndexEntry) -> Json:
    return {"name": entry.name, "platform": entry.part.platform if entry.part else None}


def _part(entry: IndexEntry, *, is_present: bool) -> Json:
    known = entry.part if isinstance(entry.part, Part) else None
    return _named(entry) | {
        "kind": entry.part.kind if entry.part else None,
        "key": entry.key,
        "digest": entry.digest,
        "download_bytes": known.download_bytes if known else None,
        "installed_bytes": known.installed_bytes if known else None,
        "requires": requirements_of(known) if known else None,
        "present": is_present,
        "skipped": entry.is_skipped,
    }


def _toolchains(overview: Overview) -> list[Json]:
    users = defaultdict(list)
    for artifact in overview.release.available.artifacts:
        part, tools = artifact.part, overview.details[artifact.manifest.digest].tools
        users[part.platform, part.toolchain, tools].append(part.name)
    return [
        {"platform": platform, "name": name, "tools": list(tools), "parts": parts}
        for (platform, name, tools), parts in sorted(users.items())
    ]


def _source(overview: Overview) -> Json | None:
    origin = origin_of(overview.release.published, overview.details)
    if origin is None:
        return None
    pin = origin.source.model_dump(exclude_none=True)
    return {"summary": str(origin.source), "pin": pin, "upstream": origin.upstream, "patches": list(origin.patches)}


def _pairs(differences: dict[str, tuple[Any, Any]]) -> Json:
    return {name: {"before": before, "after": after} for name, (before, after) in differences.items()}


def _changes(changes: Comparison) -> Json:
    return {
        "against": changes.against.engine.release,
        "digest": changes.against.digest,
        "facts": _pairs(changes.facts),
        "parts": [
            _named(each.entry)
            | {"change": each.verb, "requires": _pairs(each.requirements)}
            | _pairs({"download_bytes": each.download_bytes})
            for each in changes.parts
        ],
        "unchanged_parts": changes.unchanged_parts,
        "support": [
            {"change": each.verb, "before": each.before.to_json(), "after": each.after.to_json()}
            for each in changes.support
        ],
    }


def as_json(overview: Overview) -> Json:
    published, available, run = overview.release.published, overview.release.available, overview.run
    engine, present, catalog = published.engine, available.manifest_digests, overview.catalog
    served = {row.platform for row in overview.support}
    return {
        "engine": engine.name,
        "version": engine.version,
        "revision": engine.revision,
        "from": overview.reference,
        "digest": published.digest,
        "channels": {channel: catalog.head(channel) for channel in catalog.channels_of(engine.release)},
        "yanked": {"reason": overview.yank_reason} if engine.release in catalog.yanked else None,
        "signature": overview.signature,
        "sbom": overview.sbom,
        "partial": available.subset_of is not None,
        "packed": engine.foreign,
        "programs": list(engine.programs),
        "source": _source(overview),
        "ci_run": run.model_dump() | {"url": run.url} if run else None,
        "toolchains": _toolchains(overview),
        "parts": [_part(entry, is_present=entry.digest in present) for entry in published.entries],
        "support": [row.to_json() for row in overview.support],
        "platforms_not_served": [name for name in overview.variants.platforms if name not in served],
        "changes": _changes(overview.changes) if overview.changes else None,
    }
