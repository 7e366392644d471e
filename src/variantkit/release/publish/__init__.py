"""`variantkit publish`: copies a release's parts, then writes its index and signature, then moves the channel tags.

It first lists the writes that the destination needs. A dry run prints that list, and an empty one means nothing to do.
"""

from contextlib import nullcontext
from dataclasses import dataclass, replace

from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.errors import InputError, IntegrityError
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.oci.cosign import Signer
from variantkit.oci.repository import Repository
from variantkit.release.ci.matrix_table import release_parts
from variantkit.release.publish.assembly import assemble_release, reusing_parts, signed_parts
from variantkit.release.publish.checks import absent_parts, check_copies, check_release, require_rebuilt
from variantkit.release.publish.writes import ReleaseWriter, Write
from variantkit.repo.access import trust_for
from variantkit.repo.artifacts import IndexEntry
from variantkit.repo.copying import make_copies, needed_copies
from variantkit.repo.index import Release
from variantkit.repo.leases import claim_parts, claiming_parts
from variantkit.repo.lookup import resolve, resolve_latest_build
from variantkit.repo.signature_policy import SignaturePolicy
from variantkit.repo.signatures import has_lost_signatures
from variantkit.reporter import Reporter


@dataclass(frozen=True)
class PublishOptions:
    engine: str
    toolchain: str
    """A whole release has every part of this toolchain's matrix."""
    assemble: bool = False
    """Take the matrix's parts by their keys, instead of from a release in the source."""
    parts_only: bool = False
    allow_partial: bool = False
    dry_run: bool = False
    signer: Signer | None = None
    version: str | None = None
    """Which of the source's releases to publish. By default it is the one under the engine's tag."""
    promote: bool = True
    allows_new_signer: bool = False
    is_from_upstream: bool = False
    """The release is then whole with the archives that upstream has, and the matrix does not apply."""


@dataclass(frozen=True)
class Published:
    tag: str
    release: str
    digest: str | None
    """None if only parts were published."""
    writes: list[str]
    """What was done, or in a dry run what would be done."""
    changed: bool
    copied: list[str]
    absent: list[str]
    """The parts of the matrix that the release lacks."""
    moved: list[str]


def _matrix_parts(options: PublishOptions, project: Project) -> list[Part]:
    """Empty for an engine that has no recipe, such as a packed one."""
    is_recipes_release = options.engine in project.engines() and not (options.parts_only or options.is_from_upstream)
    needs_matrix = options.assemble or is_recipes_release
    return [each.part for each in release_parts(project, options.engine, options.toolchain)] if needs_matrix else []


def _source_release(
    options: PublishOptions, project: Project, source: Repository, destination: Repository, planned: list[Part]
) -> tuple[Release, dict[str, IndexEntry]]:
    """The release to publish, with the signature that the source requires. If it is assembled, its signed parts."""
    trust = trust_for(source.reference, load_settings(), project.variants)
    if not options.assemble:
        if options.version:
            return resolve(source, options.engine, options.version, trust).available, {}
        return resolve_latest_build(source, options.engine, trust).available, {}
    engine = Engine.of(project.recipe(options.engine))
    if options.version not in (None, engine.version, engine.release):
        raise InputError(f"The recipe's parts make {engine.tag}, not {options.version}.", "Leave the version out.")
    signed = signed_parts(source, options.engine, {part.key for part in planned}, trust, options.signer)
    release = assemble_release(engine, source, planned, signed)
    unsigned = [entry.label for entry in release.entries if entry.key not in signed]
    # Unsigned parts are expected in the destination itself, where matrix jobs upload them to be signed now.
    if unsigned and trust.is_set and source.reference != destination.reference:
        raise IntegrityError(
            f"A signature is required of {source.reference}, and no signed release there has {', '.join(unsigned)}.",
            "Publish the release there first, or upload the parts to the destination.",
        )
    return release, signed


def publish(
    options: PublishOptions, project: Project, source: Repository, destination: Repository, reporter: Reporter
) -> Published:
    is_in_place = source.reference == destination.reference
    options = replace(options, assemble=options.assemble or is_in_place)
    planned = _matrix_parts(options, project)
    offered, signed = _source_release(options, project, source, destination, planned)
    engine, signer, dry_run = offered.engine, options.signer, options.dry_run

    writer: ReleaseWriter | None = None
    writes: list[Write] = []
    if options.parts_only:
        if not dry_run:
            claim_parts(destination, engine, offered.keys, reporter)
        release = reusing_parts(offered, destination, {}, will_sign=False)
    else:
        trust = trust_for(destination.reference, load_settings(), project.variants)
        if not is_in_place:
            signed = signed_parts(destination, options.engine, offered.keys, trust, signer)
        release = reusing_parts(offered, destination, signed, will_sign=signer is not None)
        check_release(release, planned, destination, reporter, allow_partial=options.allow_partial)
        if planned and (recipe := project.recipe(options.engine)).revision == engine.revision:
            require_rebuilt(offered, source, recipe)
        if not signer and has_lost_signatures(destination, release.digest):
            reporter.warn(f"{destination.reference} has lost a signature of {engine.tag}. Publish with its key.")
        policy = SignaturePolicy(destination, trust, options.allows_new_signer)
        signed_digests = {entry.digest for entry in signed.values()}
        writer = ReleaseWriter(release, source, policy, signer, options.promote, signed_digests, reporter)
        writes = writer.plan()
        writer.sign(writes, dry_run=dry_run)

    moved = []
    # The copies are planned only once the parts are claimed. Before that, a prune could still delete some.
    with nullcontext() if dry_run or not writer else claiming_parts(destination, release, reporter):
        copies = needed_copies(destination, release.entries)
        check_copies(copies, offered, destination, reporter)
        plan = [*map(str, copies), *map(str, writes)]
        if dry_run:
            for line in plan:
                reporter.note(f"Would {line}")
        else:
            make_copies(source, destination, copies, reporter)
            if plan and writer:
                moved = writer.write()
    return Published(
        tag=engine.tag,
        release=engine.release,
        digest=release.digest if writer else None,
        writes=plan,
        changed=bool(plan),
        copied=[copy.entry.label for copy in copies],
        absent=absent_parts(release, planned),
        moved=moved,
    )
