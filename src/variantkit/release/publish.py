"""`variantkit publish`: parts, then the index and its signature, then the tags that users follow."""

from dataclasses import dataclass, field, replace

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.events import Reporter
from variantkit.model.engine import Engine
from variantkit.model.part import Part
from variantkit.model.settings import Trust
from variantkit.oci.copying import Copy, make_copies, needed_copies
from variantkit.oci.documents import Release
from variantkit.oci.repository import Repository
from variantkit.oci.resolve import resolve, resolve_latest_build
from variantkit.oci.signatures import Signer
from variantkit.release.assembly import as_published, assembled
from variantkit.release.checks import check_copies, check_release, require_rebuilt, warn_if_untrusted
from variantkit.release.claims import claim, claiming
from variantkit.release.completeness import absent_parts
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


def _copies(offered: Release, release: Release, destination: Repository, reporter: Reporter) -> list[Copy]:
    copies = needed_copies(destination, release.entries)
    check_copies(copies, offered, destination, reporter)
    return copies


def _publish_parts(
    publication: Publication, offered: Release, source: Repository, destination: Repository, reporter: Reporter
) -> Published:
    engine = offered.engine
    if not publication.dry_run:
        claim(destination, engine, offered.keys, reporter)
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
    check_release(release, planned, destination, reporter, allow_partial=publication.allow_partial)
    if planned and (recipe := project.recipe(publication.engine)).revision == release.engine.revision:
        require_rebuilt(offered, source, recipe)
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
        warn_if_untrusted(destination, release.engine, project, reporter)
    copied, engine = [copy.entry.label for copy in copies], release.engine
    absent = absent_parts(release, planned)
    return Published(engine.tag, release.digest, copied, absent, has_work or bool(copies), engine.release, moved)
