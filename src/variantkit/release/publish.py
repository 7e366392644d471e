"""`variantkit publish`: parts, then the index and its signature, then the tags that users follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from variantkit.config.project import Project
from variantkit.errors import InputError, IntegrityError
from variantkit.events import Reporter
from variantkit.model.part import Engine, Part
from variantkit.model.settings import Trust
from variantkit.model.toolchain import HOST_TOOLCHAIN
from variantkit.net.parallel import in_parallel
from variantkit.oci.bundles import has_lost_bundles, sound_bundles, write_bundles
from variantkit.oci.copying import Copy, make_copies, needed_copies
from variantkit.oci.documents import Release
from variantkit.oci.entries import IndexEntry
from variantkit.oci.repository import Repository
from variantkit.oci.resolve import resolve, resolve_latest_build
from variantkit.oci.signatures import Signer
from variantkit.oci.spec import INDEX
from variantkit.oci.tagging import require_own_tags, require_unpublished, stale_moving_tags, write_release
from variantkit.oci.tags import part_tag, release_tag
from variantkit.release.matrix import release_parts


@dataclass(frozen=True)
class Publication:
    engine: str
    toolchain: str
    """Whose matrix a whole release must cover."""
    assemble: bool = False
    """Take the matrix's parts by their keys, not from a release that the source holds."""
    parts_only: bool = False
    allow_partial: bool = False
    dry_run: bool = False
    signer: Signer | None = None
    version: str | None = None
    """Which of the source's releases; by default the one under its moving tag."""


@dataclass(frozen=True)
class Published:
    tag: str
    digest: str | None
    copied: list[str]
    absent: list[str]
    changed: bool


def check_whole(release: Release) -> None:
    """Every module must have its core, and every runtime part that it uses."""
    parts = release.parts
    cores = {part.platform: part for part in parts if part.kind == "core"}
    keys = {entry.key for entry in release.entries}
    faults = [] if cores else ["there is no core"]
    if len({core.family for core in cores.values()}) > 1 or len(cores) < sum(part.kind == "core" for part in parts):
        faults.append("its cores come from different sources or options")
    for part in (part for part in parts if part.kind != "runtime"):
        if part.platform not in cores or cores[part.platform].family != part.family:
            faults.append(f"{part.label} does not belong to a core of this release")
        if not keys.issuperset(part.uses):
            faults.append(f"{part.label} lacks its runtime part")
    with_levels = {part.platform for part in parts if part.kind == "cpu"}
    faults += [f"{platform} has no CPU level" for platform in cores.keys() - with_levels]
    if faults:
        raise InputError(
            "\n  ".join(["These parts do not make one release:", *faults]),
            "Build them all from one recipe. A matrix job publishes with --parts-only.",
        )


def _find_entries(repository: Repository, keys: Sequence[str]) -> list[IndexEntry]:
    return list(filter(None, in_parallel(repository.find_entry, keys, workers=8)))


def _assembled(engine: Engine, source: Repository, planned: list[Part]) -> Release:
    found = _find_entries(source, [part.key for part in planned])
    unplanned = {key for entry in found for key in entry.uses} - {part.key for part in planned}
    found += [entry for entry in _find_entries(source, sorted(unplanned)) if entry.is_skipped]
    # Under --allow-partial, a module goes only with its core and runtime, and a runtime only with a module.
    keys = {entry.key for entry in found}
    parts = [entry.part for entry in found if isinstance(entry.part, Part)]
    platforms = {part.platform for part in parts if part.kind == "core"}
    usable = [part for part in parts if part.platform in platforms and keys.issuperset(part.uses)]
    used = {key for part in usable for key in part.uses}
    kept = {part.key for part in usable if part.kind != "runtime" or part.key in used}
    entries = [entry for entry in found if entry.key in kept or (entry.is_skipped and entry.key in used)]
    return Release.assemble(engine, ()).listing(sorted(entries, key=lambda entry: entry.order))


def _offered(publication: Publication, project: Project, source: Repository, planned: list[Part]) -> Release:
    if publication.assemble:
        engine = Engine.of(project.recipe(publication.engine))
        if publication.version not in (None, engine.version, engine.release):
            raise InputError(
                f"The recipe's parts make {engine.tag}, not {publication.version}.", "Leave the version out."
            )
        return _assembled(engine, source, planned)
    if publication.version:
        return resolve(source, publication.engine, publication.version, Trust()).available
    return resolve_latest_build(source, publication.engine).available


def _as_published(offered: Release, destination: Repository) -> Release:
    """A part's tag never moves either: where the destination has the key, its copy stands."""
    if offered.subset_of is None and destination.tagged_digest(offered.engine.tag) == offered.digest:
        return offered

    def standing(entry: IndexEntry) -> IndexEntry:
        if entry.key is None or destination.find_sound_manifest(part_tag(entry.key)) is None:
            return entry
        return entry.pointing_at(destination.find_entry(entry.key) or entry)

    return offered.listing(in_parallel(standing, offered.entries, workers=8))


def _check(
    publication: Publication, release: Release, absent: list[str], destination: Repository, reporter: Reporter
) -> None:
    if absent and not publication.allow_partial:
        raise InputError(
            f"The release lacks {len(absent)} parts of the matrix: {', '.join(absent)}.",
            "Build them, narrow [matrix] in variants.toml, or pass --allow-partial.",
        )
    check_whole(release)
    require_own_tags(destination, release.engine)
    require_unpublished(destination, release)
    if absent:
        reporter.warn(f"Absent from this release: {', '.join(absent)}.")


def _check_copies(copies: Sequence[Copy], offered: Release, destination: Repository, reporter: Reporter) -> None:
    obtainable = offered.manifest_digests
    for copy in copies:
        part = copy.entry.part
        if copy.entry.digest not in obtainable:
            raise IntegrityError(
                f"{destination.reference} has lost some of {copy.entry.label}; the source's copy has other bytes.",
                f"Publish from the build that made it, or delete the tag {copy.tag} there and raise `revision`.",
            )
        if isinstance(part, Part) and part.toolchain in (HOST_TOOLCHAIN, "foreign"):
            floors = {name: getattr(part.requires, name) for name in ("glibc", "libstdcxx", "macos")}
            needs = ", ".join(f"{name} {version}" for name, version in floors.items() if version)
            reporter.warn(
                f"{part.label} was not built with a portable toolchain{f'; hosts need {needs}' if needs else ''}."
            )


def _has_stale_tags(destination: Repository, release: Release) -> bool:
    own_tags = (release.engine.tag, release_tag(release.digest))
    if any(destination.find_sound_manifest(tag) != release.content for tag in own_tags):
        return True
    return bool(stale_moving_tags(destination, release.engine))


def publish(
    publication: Publication, project: Project, source: Repository, destination: Repository, reporter: Reporter
) -> Published:
    if source.reference == destination.reference:
        publication = replace(publication, assemble=True)
    needs_matrix = publication.assemble or not publication.parts_only
    planned = (
        [each.part for each in release_parts(project, publication.engine, publication.toolchain)]
        if needs_matrix
        else []
    )
    offered = _offered(publication, project, source, planned)
    release = _as_published(offered, destination)
    labels = {part.label for part in release.parts}
    absent = [part.label for part in planned if part.label not in labels and part.kind != "runtime"]
    if not publication.parts_only:
        _check(publication, release, absent, destination, reporter)
    copies = needed_copies(destination, release.entries)
    _check_copies(copies, offered, destination, reporter)
    copied = [copy.entry.label for copy in copies]
    if publication.parts_only:
        if not publication.dry_run:
            make_copies(source, destination, copies, reporter)
        return Published(release.engine.tag, None, copied, absent, bool(copies))

    signer = publication.signer
    must_sign = signer is not None and not signer.has_signed(
        release.content, sound_bundles(destination, release.digest)
    )
    has_lost_signature = has_lost_bundles(destination, release.digest)
    if has_lost_signature and not signer:
        reporter.warn(f"{destination.reference} has lost a signature of {release.engine.tag}. Publish with its key.")
    must_mend = has_lost_signature and signer is not None
    changed = bool(copies) or must_sign or must_mend or _has_stale_tags(destination, release)
    if not publication.dry_run:
        bundles = [signer.sign(release.content)] if signer and must_sign else []
        make_copies(source, destination, copies, reporter)
        with destination.changing_releases():
            # Under a tag of its own first, so that it is signed before any user can find it.
            destination.ensure_manifest(release.content, INDEX, release_tag(release.digest))
            if signer:
                write_bundles(destination, release.content, bundles)
            write_release(destination, release)
    return Published(release.engine.tag, release.digest, copied, absent, changed)
