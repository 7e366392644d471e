"""Where signatures are stored.

A release's signatures are referrers of its index, as `cosign sign` stores them, so either tool can read them. A partial
mirror keeps them beside the original index. Smaller documents carry their own, as an `Attachment`.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from variantkit.errors import InputError, IntegrityError, NotFoundError
from variantkit.model.base import digest_of
from variantkit.model.install.settings import Trust
from variantkit.model.release.tags import original_tag, signature_tag
from variantkit.oci.cosign import PREDICATE, Signer, check_signed, predicate_of
from variantkit.oci.graph import is_complete
from variantkit.oci.referrers import intact_referrers, read_referrers, update_referrers
from variantkit.oci.repository import Repository
from variantkit.oci.spec import EMPTY, INDEX, MANIFEST, Descriptor, Manifest, decode
from variantkit.repo.index import Release

BUNDLE = "application/vnd.dev.sigstore.bundle.v0.3+json"
MAX_SIGNATURES = 32
TAMPERED = "Nothing was unpacked. Tell whoever runs that repository."
_HELD = "io.variantkit.held"
"""In a signature's predicate, it says that the release was published with --no-promote."""
_ORIGINAL = "application/vnd.variantkit.original.v1"


@dataclass(frozen=True)
class Attachment:
    """A small document under a tag of its own. Its signatures are in the same manifest, so one write stores both."""

    media_type: str
    content: bytes
    bundles: tuple[bytes, ...] = ()
    subject: Descriptor | None = None
    """The manifest that it is about, if it is a referrer."""
    annotations: dict[str, str] | None = None

    def signed(self, signer: Signer | None) -> "Attachment":
        """Adds the signer's signature, unless there is no signer or it has already signed."""
        if signer is None or signer.has_signed(self.content, self.bundles):
            return self
        return replace(self, bundles=(signer.sign(self.content), *self.bundles)[:MAX_SIGNATURES])

    def check(self, trust: Trust, what: str) -> None:
        if trust.is_set:
            check_signed(self.content, self.bundles, trust, what)

    @property
    def manifest(self) -> bytes:
        signatures = (Descriptor.of(bundle, BUNDLE) for bundle in self.bundles)
        return Manifest(
            artifact_type=self.media_type,
            config=Descriptor.of(b"{}", EMPTY),
            layers=(Descriptor.of(self.content, self.media_type), *signatures),
            subject=self.subject,
            annotations=self.annotations,
        ).encode()


def find_attachment(repository: Repository, tag: str, media_type: str) -> Attachment | None:
    content = repository.find_manifest(tag)
    if content is None:
        return None
    manifest = decode(content, Manifest, f"The tag {tag} in {repository.reference}")
    if manifest.artifact_type != media_type or not manifest.layers:
        raise InputError(
            f"The tag {tag} in {repository.reference} holds something that variantkit did not write.",
            "Use another repository, or remove that tag there.",
        )
    document, *bundles = (repository.small_blob(layer) for layer in manifest.layers[: 1 + MAX_SIGNATURES])
    return Attachment(media_type, document, tuple(bundles), manifest.subject)


def write_attachment(repository: Repository, attachment: Attachment, tag: str) -> Descriptor:
    """Writes only what the repository lacks."""
    repository.write_small_blob(b"{}", EMPTY)
    repository.write_small_blob(attachment.content, attachment.media_type)
    for bundle in attachment.bundles:
        repository.write_small_blob(bundle, BUNDLE)
    repository.ensure_manifest(attachment.manifest, MANIFEST, tag)
    return Descriptor.of(attachment.manifest, MANIFEST).model_copy(update={"artifact_type": attachment.media_type})


def sign_release(signer: Signer, release: Release, *, is_held: bool) -> bytes:
    return signer.sign(release.content, predicate={_HELD: True} if is_held else None)


def awaits_promotion(bundle: bytes) -> bool:
    """Whether a verified signature was made with --no-promote. One that cannot be read is treated as if it was."""
    predicate = predicate_of(bundle)
    return predicate is None or _HELD in predicate


def _may_be_signature(referrer: Descriptor) -> bool:
    """Some tools list a referrer under its config's type, or under none."""
    return referrer.media_type == MANIFEST and referrer.artifact_type in (BUNDLE, EMPTY, None, "")


def _bundles_in(repository: Repository, listed: Sequence[Descriptor], digest: str) -> list[bytes]:
    referrers = {each.digest: each for each in listed if _may_be_signature(each)}
    for each in filter(_may_be_signature, repository.referrers(digest)):
        # A broken referrer cannot be removed from the API's list, so it must not hide the good ones.
        if each.digest not in referrers and len(referrers) < MAX_SIGNATURES and is_complete(repository, each):
            referrers[each.digest] = each
    bundles = []
    for referrer in list(referrers.values())[:MAX_SIGNATURES]:
        manifest = decode(repository.described_manifest(referrer), Manifest, "A signature")
        bundles += [repository.small_blob(layer) for layer in manifest.layers[:1] if layer.media_type == BUNDLE]
    return bundles


def read_signatures(repository: Repository, digest: str) -> list[bytes]:
    return _bundles_in(repository, read_referrers(repository, digest), digest)


def _is_lost(repository: Repository, referrer: Descriptor) -> bool:
    return referrer.artifact_type == BUNDLE and not is_complete(repository, referrer)


def intact_signatures(repository: Repository, digest: str) -> list[bytes]:
    """Like `read_signatures`, but leaves out those that are lost or damaged, so that a writer replaces them."""
    listed = filter(_may_be_signature, intact_referrers(repository, digest))
    return _bundles_in(repository, [each for each in listed if is_complete(repository, each)], digest)


def has_lost_signatures(repository: Repository, digest: str) -> bool:
    return any(_is_lost(repository, each) for each in intact_referrers(repository, digest))


def _as_referrer(index: bytes, bundle: bytes) -> Attachment:
    annotations = {"dev.sigstore.bundle.content": "dsse-envelope", "dev.sigstore.bundle.predicateType": PREDICATE}
    return Attachment(BUNDLE, bundle, subject=Descriptor.of(index, INDEX), annotations=annotations)


def _written_by_variantkit(repository: Repository, index: bytes, bundles: Sequence[bytes]) -> dict[str, bytes]:
    """Those of the bundles that variantkit stored, rather than `cosign sign`, by the digests of their manifests."""
    by_digest = {digest_of(_as_referrer(index, bundle).manifest): bundle for bundle in bundles}
    return {digest: bundle for digest, bundle in by_digest.items() if repository.find_intact_manifest(digest)}


def signatures_need_repair(repository: Repository, index: bytes) -> bool:
    """Whether a signature is lost, or has lost its tag or its place among the referrers."""
    digest = digest_of(index)
    listed = {each.digest for each in intact_referrers(repository, digest)}
    return has_lost_signatures(repository, digest) or any(
        own not in listed or digest_of(repository.find_intact_manifest(signature_tag(own)) or b"") != own
        for own in _written_by_variantkit(repository, index, intact_signatures(repository, digest))
    )


def write_signatures(repository: Repository, index: bytes, bundles: Sequence[bytes]) -> None:
    """Adds these signatures, and repairs the earlier ones. Lost ones are unlisted, or they would fail every reader."""
    digest = digest_of(index)
    present = intact_signatures(repository, digest)
    missing = [bundle for bundle in dict.fromkeys(bundles) if bundle not in present]
    if len(present) + len(missing) > MAX_SIGNATURES:
        raise InputError(f"A release may have {MAX_SIGNATURES} signatures.", "Raise `revision` in the recipe.")
    own = _written_by_variantkit(repository, index, present).values()
    referrers = (_as_referrer(index, bundle) for bundle in (*own, *missing))
    added = [write_attachment(repository, each, signature_tag(digest_of(each.manifest))) for each in referrers]
    update_referrers(repository, digest, added, is_dropped=lambda each: _is_lost(repository, each))


def read_original(repository: Repository, digest: str) -> tuple[bytes, list[bytes]]:
    """The whole index and its signatures, as a partial mirror keeps them.

    They are stored as blobs, because a registry refuses an index whose manifests are not all there.
    """
    manifest = decode(repository.manifest(original_tag(digest)), Manifest, "The mirror's record of the release")
    contents = [repository.small_blob(layer) for layer in manifest.layers[: 1 + MAX_SIGNATURES]]
    if not contents or digest_of(contents[0]) != digest:
        raise IntegrityError(f"{repository.reference} holds the wrong index for {digest}.", TAMPERED)
    return contents[0], contents[1:]


def write_original(repository: Repository, index: bytes, bundles: Sequence[bytes]) -> None:
    """Signatures that an earlier mirror stored are kept."""
    kept = list(bundles)
    with suppress(NotFoundError, IntegrityError):
        kept += read_original(repository, digest_of(index))[1]
    layers = [repository.write_small_blob(index, _ORIGINAL + "+json")]
    layers += [repository.write_small_blob(bundle, BUNDLE) for bundle in list(dict.fromkeys(kept))[:MAX_SIGNATURES]]
    manifest = Manifest(artifact_type=_ORIGINAL, config=repository.write_small_blob(b"{}", EMPTY), layers=tuple(layers))
    repository.ensure_manifest(manifest.encode(), MANIFEST, original_tag(digest_of(index)))
