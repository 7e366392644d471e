"""Which signer a repository's users require. Writers check it, so that they offer nothing that users would refuse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from variantkit.errors import InputError, IntegrityError, NotFoundError
from variantkit.model.install.settings import Trust
from variantkit.model.release.tags import moving_tags, promotion_tag
from variantkit.model.release.versions import STABLE
from variantkit.oci.cosign import KEYLESS, Signer, find_trusted_bundle, signer_of
from variantkit.oci.referrers import referrers_tag
from variantkit.oci.repository import Repository
from variantkit.repo.catalog import Catalog, catalogs
from variantkit.repo.index import Release, find_intact_release
from variantkit.repo.signatures import (
    Attachment,
    awaits_promotion,
    find_attachment,
    has_lost_signatures,
    intact_signatures,
    read_original,
)
from variantkit.repo.status import STATUS_RECORD
from variantkit.repo.tagging import Move

_NEW_SIGNER = "If its users have changed keys, name the new one in variants.toml or your config, or add --new-signer."


@dataclass(frozen=True)
class _ConfiguredSigner:
    """The key or identity that the project or the config names for the repository."""

    trust: Trust

    @property
    def needs_key(self) -> bool:
        return bool(self.trust.public_key)

    def refusal(self, what: str, *, is_signed: bool) -> InputError:
        fault = "it is not signed by the configured key or identity" if is_signed else "they require a signature"
        return InputError(
            f"Installs would refuse {what}: {fault}.",
            "Use the --sign-key, or --keyless, that variants.toml or your config names for this repository. "
            "To change keys, name the new one there first.",
        )

    def require(self, content: bytes, bundles: Sequence[bytes], what: str) -> bytes:
        if bundle := find_trusted_bundle(content, bundles, self.trust, what):
            return bundle
        raise self.refusal(what, is_signed=bool(bundles))


@dataclass(frozen=True)
class _EarlierSigner:
    """The signer of a release that users already have. Only its first signature counts, as anyone can add one."""

    tag: str
    signer: str
    """Empty if it is unknown. Then any signer is accepted."""

    @property
    def needs_key(self) -> bool:
        return self.signer not in ("", KEYLESS)

    def refusal(self, what: str, *, is_signed: bool) -> InputError:
        fault = f"was not signed by this key or identity, so its users would refuse {what}"
        return InputError(
            f"{self.tag} {fault if is_signed else f'is signed, so {what} must be signed too'}.",
            f"Use the --sign-key, or --keyless, that {self.tag} was published with. {_NEW_SIGNER}",
        )

    def require(self, _content: bytes, bundles: Sequence[bytes], what: str) -> bytes:
        for bundle in bundles:
            if self.signer in ("", signer_of(bundle)):
                return bundle
        raise self.refusal(what, is_signed=bool(bundles))


@dataclass(frozen=True)
class SignaturePolicy:
    repository: Repository
    trust: Trust
    """The configured key or identity. If there is none, the signer of the releases already there is required."""
    allows_new_signer: bool = False
    has_one_publisher: bool = True
    """Whether other engines' releases also show the signer. That is not so in a mirror of several publishers."""

    def _index_and_signatures(self, release: Release) -> tuple[bytes, list[bytes] | None]:
        """The release's whole index and its signatures. The signatures are None if they are lost."""
        repository, digest = self.repository, release.whole_digest
        if release.subset_of:
            try:
                return read_original(repository, digest)
            except (NotFoundError, IntegrityError):
                return release.content, None
        tag = referrers_tag(digest)
        is_list_lost = repository.find_intact_manifest(tag) is None and tag in repository.tags()
        bundles = None if is_list_lost else intact_signatures(repository, digest)
        return release.content, bundles if bundles or not has_lost_signatures(repository, digest) else None

    def _earlier_tags(self, release: Release, channel: str) -> Iterator[str]:
        """The tags that users may have installed from, the most relevant first."""
        name, tags = release.engine.name, self.repository.tags()
        catalog = Catalog.of(tags, name)
        for each in dict.fromkeys((channel, STABLE)):
            yield from moving_tags(name, each)
        yield from (f"{name}-{each}" for each in reversed(catalog.releases) if each != release.engine.release)
        if self.has_one_publisher:
            yield from (engine for engine in catalogs(tags) if engine != name)

    def _required(self, release: Release, channel: str) -> _ConfiguredSigner | _EarlierSigner | None:
        """The signer that a release needs in order to be offered in the channel."""
        if self.trust.is_set:
            return _ConfiguredSigner(self.trust)
        if self.allows_new_signer:
            return None
        found = (find_intact_release(self.repository, tag) for tag in self._earlier_tags(release, channel))
        earlier = next(filter(None, found), None)
        if earlier is None or earlier.whole_digest == release.whole_digest:
            return None
        bundles = self._index_and_signatures(earlier)[1]
        if bundles is None:
            raise IntegrityError(
                f"{self.repository.reference} cannot serve the signature of {earlier.engine.tag}, which users have.",
                "Run this again. If the signature is lost, name the key in variants.toml or your config, "
                "or add --new-signer.",
            )
        return _EarlierSigner(earlier.engine.tag, signer_of(bundles[0])) if bundles else None

    def _required_for_status(self, release: Release, channel: str | None) -> _ConfiguredSigner | _EarlierSigner | None:
        """A promotion needs the signer of its channel. A yank has no channel, and needs the signer of its release."""
        if self.trust.is_set or self.allows_new_signer:
            return self._required(release, STABLE)
        if channel and (required := self._required(release, channel)):
            return required
        bundles = self._index_and_signatures(release)[1]
        return None if bundles == [] else _EarlierSigner(release.engine.tag, signer_of(bundles[0]) if bundles else "")

    def require_key_if_needed(self, release: Release, channel: str | None, signer: Signer | None) -> None:
        """Call this before signing. A keyless signature goes into a public log, even if it is refused afterwards."""
        if signer and not signer.key:
            required = self._required_for_status(release, channel)
            if required and required.needs_key:
                raise required.refusal("a keyless signature", is_signed=True)

    def require_release(self, release: Release, channel: str, bundles: Sequence[bytes]) -> None:
        """`release` must not be a partial mirror's subset. `bundles` are all the signatures that it will have."""
        if required := self._required(release, channel):
            required.require(release.content, bundles, release.engine.tag)

    def require_status(self, release: Release, channel: str | None, record: Attachment) -> None:
        """Checks a promotion to `channel`, or a yank if `channel` is None."""
        if required := self._required_for_status(release, channel):
            what = f"the {'promotion' if channel else 'yank'} of {release.engine.tag}"
            required.require(record.content, record.bundles, what)

    def require_offer(
        self, release: Release, channel: str, bundles: Sequence[bytes], promotion: Attachment | None
    ) -> None:
        """Checks a release and its promotion as an install from the channel will."""
        if required := self._required(release, channel):
            bundle = required.require(release.content, bundles, release.engine.tag)
            if channel != STABLE or (signer_of(bundle) and awaits_promotion(bundle)):
                record = promotion or Attachment(STATUS_RECORD, b"")
                required.require(record.content, record.bundles, f"the promotion of {release.engine.tag}")

    def require_stored_offer(self, release: Release, channel: str, promotion: Attachment | None = None) -> None:
        """Like `require_offer`, with the stored signatures. The stored promotion is used unless one is given."""
        index, bundles = self._index_and_signatures(release)
        tag = promotion_tag(release.engine.name, release.engine.release, channel)
        promotion = promotion or find_attachment(self.repository, tag, STATUS_RECORD)
        self.require_offer(Release.decode(index), channel, bundles or [], promotion)

    def require_move(self, move: Move) -> None:
        self.require_stored_offer(move.head, move.channel)
