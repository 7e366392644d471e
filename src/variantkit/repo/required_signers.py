"""The signatures that a repository's users require, so that nothing is offered that they would refuse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from variantkit.errors import InputError, IntegrityError, NotFoundError
from variantkit.model.install.settings import Trust
from variantkit.model.release.versions import STABLE
from variantkit.oci.cosign import KEYLESS, Signer, awaits_promotion, signer_of, trusted_bundle
from variantkit.oci.repository import Repository
from variantkit.repo.bundles import has_lost_bundles, read_original, sound_bundles
from variantkit.repo.catalog import Catalog, catalogs, release_under
from variantkit.repo.documents import Release
from variantkit.repo.notices import NOTICE
from variantkit.repo.statements import Statement, find_statement
from variantkit.repo.tagging import Move
from variantkit.repo.tags import moving_tags, promotion_tag, referrers_tag

_NEW_SIGNER = "If its users have changed keys, name the new one in variants.toml or your config, or add --new-signer."


@dataclass(frozen=True)
class _Configured:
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

    def accepted(self, content: bytes, bundles: Sequence[bytes], what: str) -> bytes:
        if bundle := trusted_bundle(content, bundles, self.trust, what):
            return bundle
        raise self.refusal(what, is_signed=bool(bundles))


@dataclass(frozen=True)
class _Precedent:
    """The signer of a release that users already have. Only its first counts, since any key can add a signature."""

    tag: str
    signer: str
    """Empty if it is not known, and then any will do."""

    @property
    def needs_key(self) -> bool:
        return self.signer not in ("", KEYLESS)

    def refusal(self, what: str, *, is_signed: bool) -> InputError:
        fault = f"was not signed by this key or identity, so its users would refuse {what}"
        return InputError(
            f"{self.tag} {fault if is_signed else f'is signed, so {what} must be signed too'}.",
            f"Use the --sign-key, or --keyless, that {self.tag} was published with. {_NEW_SIGNER}",
        )

    def accepted(self, _content: bytes, bundles: Sequence[bytes], what: str) -> bytes:
        for bundle in bundles:
            if self.signer in ("", signer_of(bundle)):
                return bundle
        raise self.refusal(what, is_signed=bool(bundles))


def _whole_digest(release: Release) -> str:
    return release.subset_of or release.digest


@dataclass(frozen=True)
class RequiredSigners:
    repository: Repository
    trust: Trust
    """What is configured for it. Without that, the releases that it offers show what its users require."""
    allows_new_signer: bool = False
    has_one_publisher: bool = True
    """Whether its other engines show that too. A mirror may gather several publishers' engines."""

    def _signed(self, release: Release) -> tuple[bytes, list[bytes] | None]:
        """Its whole index, and its signatures unless some are lost."""
        repository, digest = self.repository, _whole_digest(release)
        if release.subset_of:
            try:
                return read_original(repository, digest)
            except (NotFoundError, IntegrityError):
                return release.content, None
        tag = referrers_tag(digest)
        is_list_lost = repository.find_sound_manifest(tag) is None and tag in repository.tags()
        bundles = None if is_list_lost else sound_bundles(repository, digest)
        return release.content, bundles if bundles or not has_lost_bundles(repository, digest) else None

    def _precedent_tags(self, release: Release, channel: str) -> Iterator[str]:
        """Those that users may have installed from, the most telling first."""
        name, tags = release.engine.name, self.repository.tags()
        catalog = Catalog.of(tags, name)
        for each in dict.fromkeys((channel, STABLE)):
            yield from moving_tags(name, each)
        yield from (f"{name}-{each}" for each in reversed(catalog.releases) if each != release.engine.release)
        if self.has_one_publisher:
            yield from (engine for engine in catalogs(tags) if engine != name)

    def _required(self, release: Release, channel: str) -> _Configured | _Precedent | None:
        """Of a release that is to be offered in the channel."""
        if self.trust.is_set:
            return _Configured(self.trust)
        if self.allows_new_signer:
            return None
        found = (release_under(self.repository, tag) for tag in self._precedent_tags(release, channel))
        earlier = next(filter(None, found), None)
        if earlier is None or _whole_digest(earlier) == _whole_digest(release):
            return None
        bundles = self._signed(earlier)[1]
        if bundles is None:
            raise IntegrityError(
                f"{self.repository.reference} cannot show who signed {earlier.engine.tag}, which its users have.",
                "Run this again. If the signature is lost, name the key in variants.toml or your config, "
                "or add --new-signer.",
            )
        return _Precedent(earlier.engine.tag, signer_of(bundles[0])) if bundles else None

    def _required_of_notice(self, release: Release, channel: str | None) -> _Configured | _Precedent | None:
        """A promotion is read by the channel's users. A yank, with no channel, is read by the release's own."""
        if self.trust.is_set or self.allows_new_signer:
            return self._required(release, STABLE)
        if channel and (required := self._required(release, channel)):
            return required
        bundles = self._signed(release)[1]
        return None if bundles == [] else _Precedent(release.engine.tag, signer_of(bundles[0]) if bundles else "")

    def require_no_keyless(self, release: Release, channel: str | None, signer: Signer | None) -> None:
        """Asked before signing, since a keyless signature goes into a public log even if it is then refused."""
        if signer and not signer.key:
            required = self._required_of_notice(release, channel)
            if required and required.needs_key:
                raise required.refusal("a keyless signature", is_signed=True)

    def require_release(self, release: Release, channel: str, bundles: Sequence[bytes]) -> None:
        """`release` is the whole one, and `bundles` are all the signatures that it will have."""
        if required := self._required(release, channel):
            required.accepted(release.content, bundles, release.engine.tag)

    def require_notice(self, release: Release, channel: str | None, notice: Statement) -> None:
        """Of a promotion to the channel, or with None of a yank."""
        if required := self._required_of_notice(release, channel):
            what = f"the {'promotion' if channel else 'yank'} of {release.engine.tag}"
            required.accepted(notice.content, notice.bundles, what)

    def require_offer(
        self, release: Release, channel: str, bundles: Sequence[bytes], promotion: Statement | None
    ) -> None:
        """As an install from the channel will check it."""
        if required := self._required(release, channel):
            bundle = required.accepted(release.content, bundles, release.engine.tag)
            if channel != STABLE or (signer_of(bundle) and awaits_promotion(bundle)):
                notice = promotion or Statement(NOTICE, b"")
                required.accepted(notice.content, notice.bundles, f"the promotion of {release.engine.tag}")

    def require_stored_offer(self, release: Release, channel: str, promotion: Statement | None = None) -> None:
        """Of a release that is in the repository, as is its promotion unless one is given."""
        index, bundles = self._signed(release)
        tag = promotion_tag(release.engine.name, release.engine.release, channel)
        promotion = promotion or find_statement(self.repository, tag, NOTICE)
        self.require_offer(Release.decode(index), channel, bundles or [], promotion)

    def require_move(self, move: Move) -> None:
        self.require_stored_offer(move.head, move.channel)
