"""What changed from one release to another. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from variantkit.model.policy.variants import Variants
from variantkit.model.release.part import Part
from variantkit.release.sbom.provenance import Details, origin_of
from variantkit.release.show.coverage import Support, coverage
from variantkit.repo.documents import Release
from variantkit.repo.entries import IndexEntry

Facts = dict[str, Any]


@dataclass(frozen=True)
class PartChange:
    before: IndexEntry | None
    after: IndexEntry | None

    @property
    def verb(self) -> str:
        return "added" if self.before is None else "dropped" if self.after is None else "rebuilt"

    @property
    def entry(self) -> IndexEntry:
        return next(filter(None, (self.after, self.before)))

    @property
    def download_bytes(self) -> tuple[int | None, int | None]:
        before, after = (part.download_bytes if part else None for part in self._parts)
        return before, after

    @property
    def requirements(self) -> dict[str, tuple[Any, Any]]:
        before, after = self._parts
        return _differences(requirements_of(before), requirements_of(after)) if before and after else {}

    @property
    def _parts(self) -> list[Part | None]:
        return [each.part if each and isinstance(each.part, Part) else None for each in (self.before, self.after)]


@dataclass(frozen=True)
class SupportChange:
    before: Support
    after: Support

    @property
    def verb(self) -> str:
        return "gained" if self.before.part is None else "lost" if self.after.part is None else "changed"


@dataclass(frozen=True)
class Comparison:
    against: Release
    facts: dict[str, tuple[Any, Any]]
    """Before and after, of the source, upstream, patches, programs and tools."""
    parts: list[PartChange]
    unchanged_parts: int
    support: list[SupportChange]


def requirements_of(part: Part) -> Facts:
    needs = part.requires.model_dump(mode="json") | {"unjudged": list(part.requires.unjudged)}
    return {name: value for name, value in needs.items() if value}


def _differences(before: Facts, after: Facts) -> dict[str, tuple[Any, Any]]:
    pairs = {name: (before.get(name), after.get(name)) for name in before | after}
    return {name: (old, new) for name, (old, new) in pairs.items() if old != new}


def _by_name(release: Release) -> dict[str, IndexEntry]:
    return {entry.label: entry for entry in release.entries}


def _facts(release: Release, details: Details, labels: set[str]) -> Facts:
    """Tools count only for the parts that both releases have, or an added part would look like a new compiler."""
    common = [details[entry.digest] for entry in release.entries if entry.label in labels]
    facts: Facts = {
        "programs": list(release.engine.programs),
        "tools": sorted({tool for each in common for tool in each.tools}),
    }
    if origin := origin_of(release, details):
        facts |= {"source": str(origin.source), "upstream": origin.upstream, "patches": list(origin.patches)}
    return {name: value for name, value in facts.items() if value}


def _support_changes(before: Release, after: Release, variants: Variants) -> Iterator[SupportChange]:
    engine = after.engine.name
    earlier = {row.subject: row for row in coverage(engine, before.parts, variants, also=after.parts)}
    later = {row.subject: row for row in coverage(engine, after.parts, variants, also=before.parts)}
    for subject in later | earlier:
        old, new = (rows.get(subject) or Support(*subject, part=None) for rows in (earlier, later))
        if (old.part or new.part) and old != new:
            yield SupportChange(old, new)


def changes_between(before: Release, after: Release, details: Details, variants: Variants) -> Comparison:
    """Of whole releases, so that what a partial mirror lacks does not look dropped."""
    old, new = _by_name(before), _by_name(after)
    in_both = old.keys() & new.keys()
    unchanged = {label for label in in_both if old[label].digest == new[label].digest}
    known = {label for label in in_both if old[label].digest in details and new[label].digest in details}
    return Comparison(
        against=before,
        facts=_differences(_facts(before, details, known), _facts(after, details, known)),
        parts=[PartChange(old.get(label), new.get(label)) for label in new | old if label not in unchanged],
        unchanged_parts=len(unchanged),
        support=list(_support_changes(before, after, variants)),
    )
