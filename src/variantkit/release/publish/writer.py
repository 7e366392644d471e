"""Writes all of a release but its parts, in an order that is safe to stop at any step."""

from dataclasses import dataclass
from functools import cached_property

from variantkit.model.release.versions import STABLE
from variantkit.oci.cosign import Signer, trusted_bundle
from variantkit.oci.repository import Repository
from variantkit.oci.spec import INDEX
from variantkit.release.publish.promote_yank import lead_back_to, require_complete
from variantkit.release.sbom.storage import attach_sbom, lacks_sbom
from variantkit.repo.bundles import has_lost_bundles, sound_bundles, write_bundles
from variantkit.repo.catalog import Catalog
from variantkit.repo.documents import Release
from variantkit.repo.leases import changing
from variantkit.repo.notices import Notice, drafted, post, write_notice
from variantkit.repo.required_signers import RequiredSigners
from variantkit.repo.statements import Statement
from variantkit.repo.tagging import due_moves, move_tags, require_unpublished, write_version_tag
from variantkit.repo.tags import promotion_tag, release_tag
from variantkit.reporter import Reporter


@dataclass(frozen=True)
class Signatures:
    bundles: list[bytes]
    """The new ones of the index."""
    promotion: Statement | None


@dataclass(frozen=True)
class ReleaseWriter:
    release: Release
    source: Repository
    audience: RequiredSigners
    signer: Signer | None
    promotes: bool

    @property
    def destination(self) -> Repository:
        return self.audience.repository

    @cached_property
    def _catalog(self) -> Catalog:
        return Catalog.confirmed(self.destination, self.release.engine.name, self.release.engine.release)

    @property
    def _is_new(self) -> bool:
        return self.release.engine.release not in self._catalog.releases

    @property
    def _must_hold(self) -> bool:
        """A release that users already have cannot be held back again."""
        return not self.promotes and self._is_new

    @property
    def _is_unpromoted(self) -> bool:
        return STABLE not in self._catalog.channels_of(self.release.engine.release)

    @property
    def _must_promote(self) -> bool:
        return self.promotes and self._is_unpromoted

    @cached_property
    def _bundles(self) -> list[bytes]:
        return sound_bundles(self.destination, self.release.digest)

    @cached_property
    def must_sign(self) -> bool:
        signer, index, trust = self.signer, self.release.content, self.audience.trust
        if signer and not signer.key and trust.is_set:
            # Only the configured identity tells one keyless signer from another.
            return trusted_bundle(index, self._bundles, trust, self.release.engine.tag) is None
        return bool(signer and not signer.has_signed(index, self._bundles))

    def has_work(self, reporter: Reporter) -> bool:
        release, destination, signer = self.release, self.destination, self.signer
        has_lost_signature = has_lost_bundles(destination, release.digest)
        if has_lost_signature and not signer:
            reporter.warn(
                f"{destination.reference} has lost a signature of {release.engine.tag}. Publish with its key."
            )
        own_tags = (release.engine.tag, release_tag(release.digest))
        return (
            self.must_sign
            or self._must_promote
            or (has_lost_signature and signer is not None)
            or any(destination.find_sound_manifest(tag) != release.content for tag in own_tags)
            or lacks_sbom(destination, release, signer)
            or bool(due_moves(destination, release.engine.name))
        )

    def signatures(self) -> Signatures:
        """Made and checked before anything is written, so that a wrong key costs no upload and no version."""
        release, signer, audience = self.release, self.signer, self.audience
        is_held = self._must_hold or (self._is_unpromoted and not self.promotes)
        bundles = [signer.sign(release.content, is_held=is_held)] if signer and self.must_sign else []
        if self._is_new or self._must_promote or audience.trust.is_set:
            audience.require_release(release, STABLE, [*self._bundles, *bundles])
        if not self._must_promote:
            return Signatures(bundles, None)
        promotion = drafted(self.destination, Notice.about(release, kind="promotion", channel=STABLE), signer)
        audience.require_notice(release, STABLE, promotion)
        return Signatures(bundles, promotion)

    def repeat(self) -> None:
        """With no other work: a signature may still have lost its own tag, which users do not follow."""
        with self.destination.changing_releases():
            if self.signer:
                write_bundles(self.destination, self.release.content, [])

    def write(self, signatures: Signatures, reporter: Reporter) -> list[str]:
        """Returns the tags that it moved."""
        release, engine, destination = self.release, self.release.engine, self.destination
        with changing(destination, release, reporter) as turn:
            require_unpublished(destination, release)
            require_complete(destination, release)
            # Under a tag of its own first, so that it is signed, or held, before any user can find it.
            destination.ensure_manifest(release.content, INDEX, release_tag(release.digest))
            if self.signer:
                write_bundles(destination, release.content, signatures.bundles)
            attach_sbom(self.source, destination, release, self.signer)
            if self._must_hold and destination.tagged_digest(engine.tag) is None:
                post(destination, Notice.about(release, kind="hold"), signer=None)
            if self.promotes:
                lead_back_to(self.audience, release, STABLE, self.signer)
            write_version_tag(destination, release, turn.require_time)
            if signatures.promotion:
                write_notice(destination, signatures.promotion, promotion_tag(engine.name, engine.release, STABLE))
            return move_tags(destination, engine.name, self.audience.require_move)
