"""Gathers the parts that matrix jobs have uploaded into one release."""

from collections.abc import Sequence

from variantkit.model.engine import Engine
from variantkit.model.page import ANY_PLATFORM
from variantkit.model.part import Part
from variantkit.net.parallel import in_parallel
from variantkit.oci.documents import Release
from variantkit.oci.entries import IndexEntry
from variantkit.oci.repository import Repository
from variantkit.oci.tags import part_tag


def _find_entries(repository: Repository, keys: Sequence[str]) -> list[IndexEntry]:
    return list(filter(None, in_parallel(repository.find_entry, keys, workers=8)))


def assembled(engine: Engine, source: Repository, planned: list[Part]) -> Release:
    found = _find_entries(source, [part.key for part in planned])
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


def as_published(offered: Release, destination: Repository) -> Release:
    """A part's tag never moves either: where the destination has the key, its copy stands."""
    if offered.subset_of is None and destination.tagged_digest(offered.engine.tag) == offered.digest:
        return offered

    def standing(entry: IndexEntry) -> IndexEntry:
        if entry.key is None or destination.find_sound_manifest(part_tag(entry.key)) is None:
            return entry
        return entry.pointing_at(destination.find_entry(entry.key) or entry)

    return offered.listing(in_parallel(standing, offered.entries, workers=8))
