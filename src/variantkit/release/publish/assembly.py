"""Decides which build of each part a release will list."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from variantkit.errors import IntegrityError
from variantkit.model.install.settings import Trust
from variantkit.model.recipe.tables import ANY_PLATFORM
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.model.release.tags import part_tag
from variantkit.net.parallel import in_parallel
from variantkit.oci.cosign import Signer, find_trusted_bundle
from variantkit.oci.graph import is_complete
from variantkit.oci.repository import Repository
from variantkit.repo.artifacts import IndexEntry, find_entry
from variantkit.repo.catalog import Catalog
from variantkit.repo.index import Release, find_intact_release
from variantkit.repo.signatures import intact_signatures


def signed_parts(
    repository: Repository, engine: str, keys: Collection[str], trust: Trust, signer: Signer | None
) -> dict[str, IndexEntry]:
    """By key, the parts that are listed by a release with the configured signature, or else with the signer's.

    A part's tag proves nothing, because anyone who can write to the repository can move it.
    """

    def is_signed(release: Release) -> bool:
        bundles = intact_signatures(repository, release.digest)
        if trust.is_set:
            what = f"a release in {repository.reference}"
            return find_trusted_bundle(release.content, bundles, trust, what) is not None
        return bool(signer and signer.key and bundles and signer.has_signed(release.content, bundles))

    if not keys or not (signer or trust.is_set):
        return {}
    found: dict[str, IndexEntry] = {}
    for name in reversed(Catalog.read(repository, engine).releases):
        release = find_intact_release(repository, f"{engine}-{name}")
        entries = release.entries if release else ()
        new = {each.key: each for each in entries if each.key and each.key in keys and each.key not in found}
        if release and new and is_signed(release):
            whole = in_parallel(lambda each: is_complete(repository, each.manifest), list(new.values()), workers=8)
            found |= {key: each for (key, each), is_whole in zip(new.items(), whole, strict=True) if is_whole}
        if len(found) == len(keys):
            break
    return found


def _find_entries(repository: Repository, keys: Sequence[str]) -> list[IndexEntry]:
    return list(filter(None, in_parallel(partial(find_entry, repository), keys, workers=8)))


def _require_planned(entries: Sequence[IndexEntry], planned: Sequence[Part], source: Repository) -> None:
    by_key = {part.key: part for part in planned}
    for found in (entry.part for entry in entries if isinstance(entry.part, Part)):
        part = by_key[found.key]
        if (found.label, found.kind, found.family) != (part.label, part.kind, part.family):
            raise IntegrityError(
                f"The tag {part_tag(part.key)} in {source.reference} does not hold the recipe's {part.label}.",
                "Find out who wrote it there. Then delete that tag, and build the part again.",
            )


def assemble_release(
    engine: Engine, source: Repository, planned: list[Part], signed: Mapping[str, IndexEntry]
) -> Release:
    """Makes a release of the parts that matrix jobs uploaded. A `signed` part is taken as signed, not by its tag."""
    found = [*signed.values(), *_find_entries(source, [part.key for part in planned if part.key not in signed])]
    _require_planned(found, planned, source)
    unplanned = {key for entry in found for key in entry.uses} - {part.key for part in planned}
    found += [entry for entry in _find_entries(source, sorted(unplanned)) if entry.is_skipped]
    # In a partial release, a module needs its core and its runtime, and a runtime needs a module that uses it.
    keys = {entry.key for entry in found}
    parts = [entry.part for entry in found if isinstance(entry.part, Part)]
    platforms = {ANY_PLATFORM, *(part.platform for part in parts if part.kind == "core")}
    usable = [part for part in parts if part.platform in platforms and keys.issuperset(part.uses)]
    used = {key for part in usable for key in part.uses}
    kept = {part.key for part in usable if part.kind != "runtime" or part.key in used}
    entries = [entry for entry in found if entry.key in kept or (entry.is_skipped and entry.key in used)]
    return Release.assemble(engine, ()).with_entries(sorted(entries, key=lambda entry: entry.order))


def reusing_parts(
    offered: Release, destination: Repository, signed: Mapping[str, IndexEntry], *, will_sign: bool
) -> Release:
    """The release, with the destination's own build of a part wherever that may be kept.

    If signatures are in use, only the `signed` parts may be kept. Otherwise any part that is tagged there is.
    """
    if offered.subset_of is None and destination.tagged_digest(offered.engine.tag) == offered.digest:
        return offered

    def kept(entry: IndexEntry) -> IndexEntry | None:
        if will_sign or signed:
            return signed.get(entry.key or "")
        if entry.key and destination.find_intact_manifest(part_tag(entry.key)):
            return find_entry(destination, entry.key)
        return None

    entries = in_parallel(lambda entry: entry.pointing_at(kept(entry) or entry), offered.entries, workers=8)
    return offered.with_entries(entries)
