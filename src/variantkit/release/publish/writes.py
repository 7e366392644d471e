"""The writes that publish a release once its parts are there: how they are planned, and how they are carried out."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum

from variantkit.errors import IntegrityError, NotFoundError
from variantkit.model.release.tags import moving_tags, release_tag, sbom_tag
from variantkit.model.release.versions import STABLE
from variantkit.oci.cosign import Signer, find_trusted_bundle
from variantkit.oci.repository import Repository
from variantkit.oci.spec import INDEX
from variantkit.release.promote_yank import rewrite_yank, yanks_falling_back_to
from variantkit.release.publish.checks import check_contents
from variantkit.release.sbom.storage import attach_sbom, lacks_sbom
from variantkit.repo.catalog import Catalog, confirmed_tags
from variantkit.repo.copying import require_complete
from variantkit.repo.index import Release
from variantkit.repo.leases import Turn, taking_turn
from variantkit.repo.signature_policy import SignaturePolicy
from variantkit.repo.signatures import (
    Attachment,
    intact_signatures,
    sign_release,
    signatures_need_repair,
    write_signatures,
)
from variantkit.repo.status import StatusRecord, signed_status, write_status
from variantkit.repo.tagging import move_tags, needed_moves, require_unpublished, write_version_tag
from variantkit.reporter import Reporter


class Step(Enum):
    """In the order of writing. If a publish stops after any of them, users still have a whole release."""

    STORE_INDEX = "store the index under"
    """A tag that no user follows, so that the release is signed, or held back, before anyone can find it."""
    SIGN = "sign"
    SIGN_AS_HELD = "sign, as not yet promoted,"
    REPAIR_SIGNATURES = "repair the signatures of"
    STORE_SBOM = "store the SBOM under"
    HOLD = "hold the release back with"
    ADD_FALLBACK = "name the release as the fallback in"
    CREATE_VERSION_TAG = "create the tag"
    RESTORE_VERSION_TAG = "restore the tag"
    PROMOTE = "promote the release with"
    MOVE_TAG = "move the tag"


@dataclass(frozen=True)
class Write:
    step: Step
    tag: str
    record: StatusRecord | None = None
    """For a step that writes a status record."""

    def __str__(self) -> str:
        return f"{self.step.value} {self.tag}"


def _signature_step(release: Release, policy: SignaturePolicy, signer: Signer, *, is_held: bool) -> Step | None:
    bundles = intact_signatures(policy.repository, release.digest)
    if not signer.key and policy.trust.is_set:
        # Only the configured identity tells one keyless signer from another.
        has_signed = find_trusted_bundle(release.content, bundles, policy.trust, release.engine.tag) is not None
    else:
        has_signed = signer.has_signed(release.content, bundles)
    if not has_signed:
        return Step.SIGN_AS_HELD if is_held else Step.SIGN
    return Step.REPAIR_SIGNATURES if signatures_need_repair(policy.repository, release.content) else None


def _release_writes(
    release: Release, catalog: Catalog, policy: SignaturePolicy, signer: Signer | None, *, promote: bool
) -> Iterator[Write]:
    destination, engine = policy.repository, release.engine
    is_new = engine.release not in catalog.releases
    is_stable = STABLE in catalog.channels_of(engine.release)
    if destination.find_intact_manifest(release_tag(release.digest)) != release.content:
        yield Write(Step.STORE_INDEX, release_tag(release.digest))
    is_held = not promote and (is_new or not is_stable)
    if signer and (step := _signature_step(release, policy, signer, is_held=is_held)):
        yield Write(step, engine.tag)
    if lacks_sbom(destination, release, signer):
        yield Write(Step.STORE_SBOM, sbom_tag(release.digest))
    if promote:
        for yank in yanks_falling_back_to(engine, STABLE, catalog, policy, signer):
            yield Write(Step.ADD_FALLBACK, yank.tag, yank)
    elif is_new:  # a release that users already have cannot be held back again
        hold = StatusRecord.about(release, kind="hold")
        yield Write(Step.HOLD, hold.tag, hold)
    if is_new:
        yield Write(Step.CREATE_VERSION_TAG, engine.tag)
    elif destination.find_intact_manifest(engine.tag) != release.content:
        yield Write(Step.RESTORE_VERSION_TAG, engine.tag)
    if promote and not is_stable:
        promotion = StatusRecord.about(release, kind="promotion", channel=STABLE)
        yield Write(Step.PROMOTE, promotion.tag, promotion)


def plan_writes(release: Release, policy: SignaturePolicy, signer: Signer | None, *, promote: bool) -> list[Write]:
    """What the policy's repository lacks of the release, apart from its parts. This writes and signs nothing."""
    destination, engine = policy.repository, release.engine
    tags = confirmed_tags(destination, engine.name, engine.release)
    writes = list(_release_writes(release, Catalog.of(tags, engine.name), policy, signer, promote=promote))
    afterwards = Catalog.of(tags | {write.tag for write in writes}, engine.name)
    try:
        stale = [tag for move in needed_moves(destination, afterwards, pending=release) for tag in move.tags]
    except (NotFoundError, IntegrityError):
        # Another release's index is lost. This release is still written, and moving the tags then reports the loss.
        stale = list(moving_tags(engine.name))
    return [*writes, *(Write(Step.MOVE_TAG, tag) for tag in stale)]


@dataclass
class ReleaseWriter:
    release: Release
    source: Repository
    policy: SignaturePolicy
    signer: Signer | None
    promote: bool
    signed_digests: Collection[str]
    """The parts that an earlier signature covers, which need not be read again before signing."""
    reporter: Reporter
    _new_bundles: list[bytes] = field(default_factory=list, init=False)
    _promotion: Attachment | None = field(default=None, init=False)

    def plan(self) -> list[Write]:
        return plan_writes(self.release, self.policy, self.signer, promote=self.promote)

    def sign(self, writes: Sequence[Write], *, dry_run: bool = False) -> None:
        """Makes the signatures that the writes need, and checks that users will accept them.

        It comes before the first write, so that a wrong key costs no upload and no version.
        """
        release, policy, signer = self.release, self.policy, self.signer
        by_step = {write.step: write for write in writes}
        policy.require_key_if_needed(release, STABLE, signer)
        if dry_run and signer and not signer.key:
            return  # a keyless signature goes into a public log, so it cannot be tried out
        if signer and by_step.keys() & {Step.SIGN, Step.SIGN_AS_HELD} and not self._new_bundles:
            if not dry_run:
                unchecked = [entry for entry in release.entries if entry.digest not in self.signed_digests]
                check_contents(self.source, unchecked, self.reporter)
            self._new_bundles = [sign_release(signer, release, is_held=Step.SIGN_AS_HELD in by_step)]
        if by_step.keys() & {Step.CREATE_VERSION_TAG, Step.PROMOTE} or policy.trust.is_set:
            stored = intact_signatures(policy.repository, release.digest)
            policy.require_release(release, STABLE, [*stored, *self._new_bundles])
        if (write := by_step.get(Step.PROMOTE)) and write.record and not self._promotion:
            self._promotion = signed_status(policy.repository, write.record, signer)
            policy.require_status(release, STABLE, self._promotion)

    def write(self) -> list[str]:
        """The parts must already be there. Returns the channel tags that it moved."""
        release, destination = self.release, self.policy.repository
        with taking_turn(destination, release, self.reporter) as turn:
            require_unpublished(destination, release)
            require_complete(destination, release)
            # Plan again, because a prune or another publish may have run while the parts were copied.
            writes = self.plan()
            self.sign(writes)
            for write in writes:
                turn.require_time()
                self._carry_out(write, turn)
            # This does every MOVE_TAG. It also runs if none was planned, as another writer may have made one needed.
            return move_tags(destination, release.engine.name, self.policy.require_move)

    def _carry_out(self, write: Write, turn: Turn) -> None:
        release, destination = self.release, self.policy.repository
        match write.step:
            case Step.STORE_INDEX:
                destination.write_manifest(release.content, INDEX, write.tag)
            case Step.SIGN | Step.SIGN_AS_HELD | Step.REPAIR_SIGNATURES:
                write_signatures(destination, release.content, self._new_bundles)
            case Step.STORE_SBOM:
                attach_sbom(self.source, destination, release, self.signer)
            # Another publish of the same build may just have offered the release to users.
            case Step.HOLD if write.record and destination.tagged_digest(release.engine.tag) is None:
                write_status(destination, signed_status(destination, write.record, None), write.tag)
            case Step.ADD_FALLBACK if write.record:
                rewrite_yank(write.record, self.policy, self.signer)
            case Step.CREATE_VERSION_TAG | Step.RESTORE_VERSION_TAG:
                write_version_tag(destination, release, turn.require_time)
            case Step.PROMOTE if self._promotion:
                write_status(destination, self._promotion, write.tag)
