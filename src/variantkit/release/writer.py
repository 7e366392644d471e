"""Writes all of a release but its parts, in an order that is safe to stop at any step."""

from dataclasses import dataclass
from functools import cached_property

from variantkit.events import Reporter
from variantkit.model.channels import STABLE
from variantkit.oci.bundles import has_lost_bundles, sound_bundles, write_bundles
from variantkit.oci.catalog import Catalog
from variantkit.oci.documents import Release
from variantkit.oci.notices import Notice, post
from variantkit.oci.repository import Repository
from variantkit.oci.signatures import Signer
from variantkit.oci.spec import INDEX
from variantkit.oci.tagging import move_tags, stale_moving_tags, write_version_tag
from variantkit.oci.tags import release_tag
from variantkit.release.sbom import attach_sbom, lacks_sbom
from variantkit.release.standing import require_signer


@dataclass(frozen=True)
class ReleaseWriter:
    release: Release
    source: Repository
    destination: Repository
    signer: Signer | None
    promotes: bool

    @cached_property
    def _catalog(self) -> Catalog:
        return Catalog.read(self.destination, self.release.engine.name)

    @property
    def _must_hold(self) -> bool:
        """A release that users already have cannot be held back again."""
        return not self.promotes and self.release.engine.release not in self._catalog.releases

    @property
    def _is_unpromoted(self) -> bool:
        return STABLE not in self._catalog.channels_of(self.release.engine.release)

    @property
    def _must_promote(self) -> bool:
        return self.promotes and self._is_unpromoted

    @cached_property
    def _must_sign(self) -> bool:
        signer, release = self.signer, self.release
        return bool(signer and not signer.has_signed(release.content, sound_bundles(self.destination, release.digest)))

    def has_work(self, reporter: Reporter) -> bool:
        release, destination, signer = self.release, self.destination, self.signer
        has_lost_signature = has_lost_bundles(destination, release.digest)
        if has_lost_signature and not signer:
            reporter.warn(
                f"{destination.reference} has lost a signature of {release.engine.tag}. Publish with its key."
            )
        own_tags = (release.engine.tag, release_tag(release.digest))
        return (
            self._must_sign
            or self._must_promote
            or (has_lost_signature and signer is not None)
            or any(destination.find_sound_manifest(tag) != release.content for tag in own_tags)
            or lacks_sbom(destination, release, signer)
            or bool(stale_moving_tags(destination, release.engine.name))
        )

    def signatures(self) -> list[bytes]:
        """Made before anything is copied, so that a wrong key costs no upload."""
        signer = self.signer
        if self._must_promote and not signer:
            require_signer(self.release, sound_bundles(self.destination, self.release.digest), signer)
        is_held = self._must_hold or (self._is_unpromoted and not self.promotes)
        return [signer.sign(self.release.content, is_held=is_held)] if signer and self._must_sign else []

    def write(self, signatures: list[bytes]) -> list[str]:
        """Returns the tags that it moved."""
        release, destination, signer = self.release, self.destination, self.signer
        with destination.changing_releases():
            # Under a tag of its own first, so that it is signed, or held, before any user can find it.
            destination.ensure_manifest(release.content, INDEX, release_tag(release.digest))
            if signer:
                write_bundles(destination, release.content, signatures)
            attach_sbom(self.source, destination, release, signer)
            if self._must_hold:
                post(destination, Notice.about(release, kind="hold"), signer=None)
            write_version_tag(destination, release)
            if self._must_promote:
                post(destination, Notice.about(release, kind="promotion", channel=STABLE), signer)
            return move_tags(destination, release.engine.name)
