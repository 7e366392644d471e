"""`variantkit publish`: parts, then the index and its signature, then the tags that users follow."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.errors import InputError, IntegrityError
from variantkit.model.install.settings import Trust
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.model.release.versions import STABLE
from variantkit.oci.copying import Copy, make_copies, needed_copies
from variantkit.oci.cosign import Signer, trusted_bundle
from variantkit.oci.repository import Repository
from variantkit.oci.trust import trust_for
from variantkit.release.ci.matrix import release_parts
from variantkit.release.publish.assembly import as_published, as_signed, assembled
from variantkit.release.publish.checks import absent_parts, check_copies, check_release, require_rebuilt
from variantkit.release.publish.source_checks import check_contents, signed_entries
from variantkit.release.publish.writer import ReleaseWriter
from variantkit.repo.documents import Release
from variantkit.repo.entries import IndexEntry
from variantkit.repo.leases import claim, claiming
from variantkit.repo.required_signers import RequiredSigners
from variantkit.repo.verification import resolve, resolve_latest_build
from variantkit.reporter import Reporter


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
    allows_new_signer: bool = False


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


def _signed_parts(
    publication: Publication, repository: Repository, trust: Trust, keys: Collection[str]
) -> dict[str, IndexEntry]:
    """Those in a release there that has the configured signature, or else one by this publisher's key."""
    signer = publication.signer

    def is_signed(index: bytes, bundles: Sequence[bytes]) -> bool:
        if trust.is_set:
            return trusted_bundle(index, bundles, trust, f"a release in {repository.reference}") is not None
        return bool(signer and signer.key and bundles and signer.has_signed(index, bundles))

    return signed_entries(repository, publication.engine, keys, is_signed) if signer or trust.is_set else {}


def _require_signed(offered: Release, signed: Collection[str], source: Repository) -> None:
    if unsigned := [entry.label for entry in offered.entries if entry.key not in signed]:
        raise IntegrityError(
            f"A signature is required of {source.reference}, and no signed release there has {', '.join(unsigned)}.",
            "Publish the release there first, or upload the parts to the destination.",
        )


def _assembled_engine(publication: Publication, project: Project) -> Engine:
    engine = Engine.of(project.recipe(publication.engine))
    if publication.version not in (None, engine.version, engine.release):
        raise InputError(f"The recipe's parts make {engine.tag}, not {publication.version}.", "Leave the version out.")
    return engine


def _offered(
    publication: Publication, project: Project, source: Repository, destination: Repository, planned: list[Part]
) -> tuple[Release, dict[str, IndexEntry]]:
    """The source's release, checked as the config requires; and of an assembled one, the parts that are signed."""
    trust = trust_for(source.reference, load_settings(), project.variants)
    if not publication.assemble:
        if publication.version:
            return resolve(source, publication.engine, publication.version, trust).available, {}
        return resolve_latest_build(source, publication.engine, trust).available, {}
    engine = _assembled_engine(publication, project)
    signed = _signed_parts(publication, source, trust, {part.key for part in planned})
    offered = assembled(engine, source, planned, signed)
    # In the destination itself, new parts are what matrix jobs have uploaded for this signature.
    if trust.is_set and source.reference != destination.reference:
        _require_signed(offered, signed, source)
    return offered, signed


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
    offered, signed = _offered(publication, project, source, destination, planned)
    if publication.parts_only:
        published = _publish_parts(publication, offered, source, destination, reporter)
        return replace(published, absent=absent_parts(offered, planned))

    trust, signer = trust_for(destination.reference, load_settings(), project.variants), publication.signer
    if source.reference != destination.reference:
        signed = _signed_parts(publication, destination, trust, offered.keys)
    release = as_signed(offered, destination, signed) if signer or signed else as_published(offered, destination)
    check_release(release, planned, destination, reporter, allow_partial=publication.allow_partial)
    if planned and (recipe := project.recipe(publication.engine)).revision == release.engine.revision:
        require_rebuilt(offered, source, recipe)
    audience = RequiredSigners(destination, trust, publication.allows_new_signer)
    writer = ReleaseWriter(release, source, audience, signer, publication.promote)
    has_work, moved = writer.has_work(reporter), []
    audience.require_no_keyless(release, STABLE, signer)
    if publication.dry_run:
        if not signer or signer.key:  # a keyless signature is public, so it cannot be tried out
            writer.signatures()
        copies = _copies(offered, release, destination, reporter)
    else:
        if writer.must_sign:
            vouched = {entry.digest for entry in signed.values()}
            check_contents(source, [entry for entry in release.entries if entry.digest not in vouched], reporter)
        signatures = writer.signatures()
        with claiming(destination, release, reporter):
            copies = _copies(offered, release, destination, reporter)
            make_copies(source, destination, copies, reporter)
            if has_work or copies:
                moved = writer.write(signatures, reporter)
            else:
                writer.repeat()
    copied, engine = [copy.entry.label for copy in copies], release.engine
    absent = absent_parts(release, planned)
    return Published(engine.tag, release.digest, copied, absent, has_work or bool(copies), engine.release, moved)
