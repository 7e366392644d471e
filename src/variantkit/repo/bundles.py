"""Stores signatures: as `cosign sign` does, so that either tool reads them, or beside a partial mirror."""

from collections.abc import Sequence
from contextlib import suppress

from variantkit.errors import InputError, IntegrityError, NotFoundError
from variantkit.model.base import digest_of
from variantkit.oci.copying import is_complete
from variantkit.oci.cosign import PREDICATE
from variantkit.oci.referrers import amend_list, read_list, sound_list
from variantkit.oci.repository import Repository
from variantkit.oci.spec import EMPTY, INDEX, MANIFEST, Descriptor, Manifest, decode
from variantkit.repo.tags import original_tag, signature_tag

BUNDLE = "application/vnd.dev.sigstore.bundle.v0.3+json"
MAX_SIGNATURES = 32
TAMPERED = "Nothing was unpacked. Tell whoever runs that repository."
_ORIGINAL = "application/vnd.variantkit.original.v1"


def _may_be_signature(referrer: Descriptor) -> bool:
    """Some tools list a referrer under its config's type, or under none."""
    return referrer.media_type == MANIFEST and referrer.artifact_type in (BUNDLE, EMPTY, None, "")


def _bundles_in(repository: Repository, listed: Sequence[Descriptor], digest: str) -> list[bytes]:
    referrers = {each.digest: each for each in listed if _may_be_signature(each)}
    for each in filter(_may_be_signature, repository.referrers(digest)):
        # No writer can take a broken one off this list, so it must not hide the sound ones.
        if each.digest not in referrers and len(referrers) < MAX_SIGNATURES and is_complete(repository, each):
            referrers[each.digest] = each
    bundles = []
    for referrer in list(referrers.values())[:MAX_SIGNATURES]:
        manifest = decode(repository.described_manifest(referrer), Manifest, "A signature")
        bundles += [repository.small_blob(layer) for layer in manifest.layers[:1] if layer.media_type == BUNDLE]
    return bundles


def read_bundles(repository: Repository, digest: str) -> list[bytes]:
    return _bundles_in(repository, read_list(repository, digest), digest)


def _is_lost(repository: Repository, referrer: Descriptor) -> bool:
    return referrer.artifact_type == BUNDLE and not is_complete(repository, referrer)


def sound_bundles(repository: Repository, digest: str) -> list[bytes]:
    """For a writer, to whom a lost or damaged signature is one to write again."""
    listed = filter(_may_be_signature, sound_list(repository, digest))
    return _bundles_in(repository, [each for each in listed if is_complete(repository, each)], digest)


def has_lost_bundles(repository: Repository, digest: str) -> bool:
    return any(_is_lost(repository, each) for each in sound_list(repository, digest))


def _manifest_of(index: bytes, bundle: bytes) -> bytes:
    return Manifest(
        artifact_type=BUNDLE,
        config=Descriptor.of(b"{}", EMPTY),
        layers=(Descriptor.of(bundle, BUNDLE),),
        subject=Descriptor.of(index, INDEX),
        annotations={"dev.sigstore.bundle.content": "dsse-envelope", "dev.sigstore.bundle.predicateType": PREDICATE},
    ).encode()


def _write_bundle(repository: Repository, index: bytes, bundle: bytes) -> Descriptor:
    repository.write_small_blob(b"{}", EMPTY)
    repository.write_small_blob(bundle, BUNDLE)
    content = _manifest_of(index, bundle)
    repository.ensure_manifest(content, MANIFEST, signature_tag(digest_of(content)))
    return Descriptor.of(content, MANIFEST).model_copy(update={"artifact_type": BUNDLE})


def write_bundles(repository: Repository, index: bytes, bundles: Sequence[bytes]) -> None:
    """Adds those that are not there, and takes lost ones off the list, where they would fail every reader."""
    digest = digest_of(index)
    present = sound_bundles(repository, digest)
    missing = [bundle for bundle in dict.fromkeys(bundles) if bundle not in present]
    if len(present) + len(missing) > MAX_SIGNATURES:
        raise InputError(f"A release may have {MAX_SIGNATURES} signatures.", "Raise `revision` in the recipe.")
    # One that variantkit wrote before may have lost its tag, or its place on the list.
    own = [bundle for bundle in present if repository.find_sound_manifest(digest_of(_manifest_of(index, bundle)))]
    added = [_write_bundle(repository, index, bundle) for bundle in dict.fromkeys([*own, *missing])]
    amend_list(repository, digest, added, is_dropped=lambda each: _is_lost(repository, each))


def read_original(repository: Repository, digest: str) -> tuple[bytes, list[bytes]]:
    """A partial mirror's whole index and its signatures. A registry takes no index with gaps, so they are blobs."""
    manifest = decode(repository.manifest(original_tag(digest)), Manifest, "The mirror's record of the release")
    contents = [repository.small_blob(layer) for layer in manifest.layers[: 1 + MAX_SIGNATURES]]
    if not contents or digest_of(contents[0]) != digest:
        raise IntegrityError(f"{repository.reference} holds the wrong index for {digest}.", TAMPERED)
    return contents[0], contents[1:]


def write_original(repository: Repository, index: bytes, bundles: Sequence[bytes]) -> None:
    """Signatures that an earlier mirror brought stay."""
    kept = list(bundles)
    with suppress(NotFoundError, IntegrityError):
        kept += read_original(repository, digest_of(index))[1]
    layers = [repository.write_small_blob(index, _ORIGINAL + "+json")]
    layers += [repository.write_small_blob(bundle, BUNDLE) for bundle in list(dict.fromkeys(kept))[:MAX_SIGNATURES]]
    manifest = Manifest(artifact_type=_ORIGINAL, config=repository.write_small_blob(b"{}", EMPTY), layers=tuple(layers))
    repository.ensure_manifest(manifest.encode(), MANIFEST, original_tag(digest_of(index)))
