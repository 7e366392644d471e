"""Gathers the parts that matrix jobs have uploaded into one release."""

from collections.abc import Mapping, Sequence

from variantkit.errors import IntegrityError
from variantkit.model.recipe.tables import ANY_PLATFORM
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.net.parallel import in_parallel
from variantkit.oci.repository import Repository
from variantkit.repo.documents import Release
from variantkit.repo.entries import IndexEntry
from variantkit.repo.tags import part_tag


def _find_entries(repository: Repository, keys: Sequence[str]) -> list[IndexEntry]:
    return list(filter(None, in_parallel(repository.find_entry, keys, workers=8)))


def _require_planned(entries: Sequence[IndexEntry], planned: Sequence[Part], source: Repository) -> None:
    by_key = {part.key: part for part in planned}
    for found in (entry.part for entry in entries if isinstance(entry.part, Part)):
        part = by_key[found.key]
        if (found.label, found.kind, found.family) != (part.label, part.kind, part.family):
            raise IntegrityError(
                f"The tag {part_tag(part.key)} in {source.reference} does not hold the recipe's {part.label}.",
                "Find out who wrote it there. Then delete that tag, and build the part again.",
            )


def assembled(engine: Engine, source: Repository, planned: list[Part], signed: Mapping[str, IndexEntry]) -> Release:
    """A part that is `signed` already is taken as it was signed, whatever its tag holds now."""
    found = [*signed.values(), *_find_entries(source, [part.key for part in planned if part.key not in signed])]
    _require_planned(found, planned, source)
    unplanned = {key for entry in found for key in entry.uses} - {part.key for part in planned}
    found += [entry for entry in _find_entries(source, sorted(unplanned)) if entry.is_skipped]
    # Under --allow-partial, a module goes only with its core and runtime, and a runtime only with a module.
    keys = {entry.key for entry in found}
    parts = [entry.part for entry in found if isinstance(entry.part, Part)]
    platforms = {ANY_PLATFORM, *(part.platform for part in parts if part.kind == "core")}
    usable = [part for part in parts if part.platform in platforms and keys.issuperset(part.uses)]
    used = {key for part in usable for key in part.uses}
    kept = {part.key for part in usable if part.kind != "runtime" or part.key in used}
    entries = [entry for entry in found if entry.key in kept or (entry.is_skipped and entry.key in used)]
    return Release.assemble(engine, ()).listing(sorted(entries, key=lambda entry: entry.order))


def as_signed(offered: Release, destination: Repository, signed: Mapping[str, IndexEntry]) -> Release:
    """For a release that will be signed, the destination's copy of a part stands only if it is `signed` already."""
    if offered.subset_of is None and destination.tagged_digest(offered.engine.tag) == offered.digest:
        return offered
    return offered.listing([entry.pointing_at(signed.get(entry.key or "", entry)) for entry in offered.entries])


def as_published(offered: Release, destination: Repository) -> Release:
    """A part's tag never moves either: where the destination has the key, its copy stands."""
    if offered.subset_of is None and destination.tagged_digest(offered.engine.tag) == offered.digest:
        return offered

    def standing(entry: IndexEntry) -> IndexEntry:
        if entry.key is None or destination.find_sound_manifest(part_tag(entry.key)) is None:
            return entry
        return entry.pointing_at(destination.find_entry(entry.key) or entry)

    return offered.listing(in_parallel(standing, offered.entries, workers=8))
