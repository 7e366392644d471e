"""`variantkit publish`: parts, then the index and its signature, then the tags that users follow."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from variantkit.config.project import Project
from variantkit.errors import InputError, IntegrityError
from variantkit.events import Reporter
from variantkit.model.engine import Engine
from variantkit.model.part import Part
from variantkit.model.settings import Trust
from variantkit.model.toolchain import HOST_TOOLCHAIN
from variantkit.oci.copying import Copy, make_copies, needed_copies
from variantkit.oci.documents import Release
from variantkit.oci.notices import find_yank
from variantkit.oci.repository import Repository
from variantkit.oci.resolve import resolve, resolve_latest_build
from variantkit.oci.signatures import Signer
from variantkit.oci.tagging import require_own_tags, require_unpublished
from variantkit.release.assembly import as_published, assembled
from variantkit.release.claims import claim, claiming
from variantkit.release.completeness import absent_parts, check_whole, is_of_recipe
from variantkit.release.matrix import release_parts
from variantkit.release.writer import ReleaseWriter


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
    promote: bool = True


@dataclass(frozen=True)
class Published:
    tag: str
    digest: str | None
    copied: list[str]
    absent: list[str]
    changed: bool
    release: str = ""
    moved: list[str] = field(default_factory=list)
    """The moving tags that were set, or set right again."""


def _offered(publication: Publication, project: Project, source: Repository, planned: list[Part]) -> Release:
    if publication.assemble:
        engine = Engine.of(project.recipe(publication.engine))
        if publication.version not in (None, engine.version, engine.release):
            raise InputError(
                f"The recipe's parts make {engine.tag}, not {publication.version}.", "Leave the version out."
            )
        return assembled(engine, source, planned)
    if publication.version:
        return resolve(source, publication.engine, publication.version, Trust()).available
    return resolve_latest_build(source, publication.engine).available


def _planned(publication: Publication, project: Project) -> list[Part]:
    """Empty for an engine that has no recipe, such as a packed one."""
    needs_matrix = publication.assemble or (not publication.parts_only and publication.engine in project.engines())
    matrix = release_parts(project, publication.engine, publication.toolchain) if needs_matrix else []
    return [each.part for each in matrix]


def _shortfall(release: Release, planned: list[Part]) -> tuple[str, str] | None:
    """Why it is not the recipe's whole release, and how to make it so."""
    engine = release.engine
    if not planned:
        unknown = f"There is no recipe for {engine.name}, so nothing says whether {engine.tag} is whole."
        return None if engine.foreign else (unknown, "Name its project with --project DIR")
    if not is_of_recipe(release, planned):
        message = f"{engine.tag} was not built from the recipe's source, patches and options, as they are now."
        return message, "Put that source in the recipe and build again"
    if absent := absent_parts(release, planned):
        return f"Absent from this release: {', '.join(absent)}.", "Build them, or narrow [matrix] in variants.toml"
    return None


def _check(
    publication: Publication, release: Release, planned: list[Part], destination: Repository, reporter: Reporter
) -> None:
    shortfall = _shortfall(release, planned)
    if shortfall and not publication.allow_partial:
        message, remedy = shortfall
        raise InputError(message, f"{remedy}. --allow-partial publishes it as it is.")
    check_whole(release)
    engine = release.engine
    require_own_tags(destination, engine)
    require_unpublished(destination, release)
    if notice := find_yank(destination, engine.name, engine.release, Trust()):
        message = f"{engine.tag} is yanked from {destination.reference}: {notice.reason}"
        if notice.digest != release.digest:
            raise InputError(message, "Raise `revision` in the recipe.")
        reporter.warn(message)
    if shortfall:
        reporter.warn(shortfall[0])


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


def _copies(offered: Release, release: Release, destination: Repository, reporter: Reporter) -> list[Copy]:
    copies = needed_copies(destination, release.entries)
    _check_copies(copies, offered, destination, reporter)
    return copies


def _publish_parts(
    publication: Publication, offered: Release, source: Repository, destination: Repository, reporter: Reporter
) -> Published:
    engine = offered.engine
    if not publication.dry_run:
        claim(destination, engine, filter(None, (entry.key for entry in offered.entries)), reporter)
    copies = _copies(offered, as_published(offered, destination), destination, reporter)
    if not publication.dry_run:
        make_copies(source, destination, copies, reporter)
    return Published(engine.tag, None, [copy.entry.label for copy in copies], [], bool(copies), engine.release)


def publish(
    publication: Publication, project: Project, source: Repository, destination: Repository, reporter: Reporter
) -> Published:
    if source.reference == destination.reference:
        publication = replace(publication, assemble=True)
    planned = _planned(publication, project)
    offered = _offered(publication, project, source, planned)
    if publication.parts_only:
        published = _publish_parts(publication, offered, source, destination, reporter)
        return replace(published, absent=absent_parts(offered, planned))

    release = as_published(offered, destination)
    _check(publication, release, planned, destination, reporter)
    writer = ReleaseWriter(release, source, destination, publication.signer, publication.promote)
    has_work, moved = writer.has_work(reporter), []
    if publication.dry_run:
        copies = _copies(offered, release, destination, reporter)
    else:
        signatures = writer.signatures()
        with claiming(destination, release, reporter):
            copies = _copies(offered, release, destination, reporter)
            make_copies(source, destination, copies, reporter)
            moved = writer.write(signatures)
    copied, engine = [copy.entry.label for copy in copies], release.engine
    absent = absent_parts(release, planned)
    return Published(engine.tag, release.digest, copied, absent, has_work or bool(copies), engine.release, moved)
