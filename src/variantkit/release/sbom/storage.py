"""Keeps a release's SBOM beside it, as a referrer of its index. The first one published stands."""

import os
from dataclasses import replace

from variantkit.errors import InputError, IntegrityError, NotFoundError
from variantkit.model.base import digest_of
from variantkit.oci.copying import is_complete
from variantkit.oci.cosign import Signer
from variantkit.oci.referrers import amend_list, sound_list
from variantkit.oci.repository import Repository
from variantkit.oci.spec import INDEX, MANIFEST, MAX_DOCUMENT_BYTES, Descriptor, Manifest, decode
from variantkit.release.sbom.provenance import CiRun, Details, read_details
from variantkit.release.sbom.summary import claims_about
from variantkit.repo.bundles import MAX_SIGNATURES
from variantkit.repo.documents import Release
from variantkit.repo.statements import Statement, write_statement
from variantkit.repo.tags import entry_tag, sbom_tag

SBOM = "application/vnd.cyclonedx+json"


def make_sbom(release: Release, details: Details, run: CiRun | None) -> bytes:
    from variantkit.release.sbom.document import sbom_document  # noqa: PLC0415 - only an SBOM pays for its library

    content = sbom_document(release, details, run)
    if len(content) > MAX_DOCUMENT_BYTES:
        # Each part's config still lists its files.
        return sbom_document(release, details, run, is_brief=True)
    return content


def _blob_if_sound(repository: Repository, blob: Descriptor) -> bytes | None:
    try:
        return repository.small_blob(blob)
    except (NotFoundError, IntegrityError):
        return None


def _remains(repository: Repository, name: str, release: Release) -> Statement | None:
    """The release's SBOM under that tag or digest, with those of its signatures that are not lost."""
    content = repository.find_sound_manifest(name)
    if content is None:
        return None
    try:
        layers = decode(content, Manifest, "An SBOM").layers[: 1 + MAX_SIGNATURES]
        document, *bundles = [_blob_if_sound(repository, layer) for layer in layers] or [None]
    except InputError:
        return None
    if document is None or claims_about(release.digest, document) is None:
        return None
    return Statement(SBOM, document, tuple(filter(None, bundles)), Descriptor.of(release.content, INDEX))


def find_sbom(repository: Repository, release: Release) -> Statement | None:
    """No signature is checked. If its tag is lost, the list of referrers may still lead to it."""
    if tagged := _remains(repository, sbom_tag(release.digest), release):
        return tagged
    try:
        listed = [each.digest for each in sound_list(repository, release.digest) if each.artifact_type == SBOM]
    except InputError:
        return None
    found = (_remains(repository, digest, release) for digest in listed[:MAX_SIGNATURES])
    return next(filter(None, found), None)


def _merged(standing: Statement | None, offered: Statement | None) -> Statement | None:
    if standing is None or offered is None:
        return standing or offered
    if standing.content == offered.content:
        bundles = tuple(dict.fromkeys((*standing.bundles, *offered.bundles)))
        return replace(standing, bundles=bundles[:MAX_SIGNATURES])
    # Those who require a signature could not use the one that is there.
    return offered if offered.bundles and not standing.bundles else standing


def _is_lost(repository: Repository, referrer: Descriptor) -> bool:
    return referrer.artifact_type == SBOM and not is_complete(repository, referrer)


def _is_stored(repository: Repository, release: Release, sbom: Statement) -> bool:
    manifest = Descriptor.of(sbom.manifest, MANIFEST)
    listed = sound_list(repository, release.digest)
    return (
        repository.find_sound_manifest(sbom_tag(release.digest)) == sbom.manifest
        and is_complete(repository, manifest)
        and manifest.digest in (each.digest for each in listed)
        and not any(_is_lost(repository, each) for each in listed)
    )


def _retire(repository: Repository, release: Release, manifest: bytes) -> None:
    """Release 0.1 reads every referrer to find a signature, so none that is named may be missing."""
    descriptor = Descriptor.of(manifest, MANIFEST)
    if not repository.is_local and is_complete(repository, descriptor):
        # Quay stops serving a manifest that has lost its tag, and its referrers API may go on naming it.
        repository.ensure_manifest(manifest, MANIFEST, entry_tag(descriptor.digest))
    amend_list(repository, release.digest, [], is_dropped=lambda each: each.digest == descriptor.digest)


def _store(repository: Repository, release: Release, sbom: Statement) -> None:
    tag = sbom_tag(release.digest)
    before = repository.find_sound_manifest(tag)
    if before and before != sbom.manifest and _remains(repository, digest_of(before), release):
        _retire(repository, release, before)
    written = write_statement(repository, sbom, tag)
    amend_list(repository, release.digest, [written], is_dropped=lambda each: _is_lost(repository, each))


def _lacks_signature(sbom: Statement, signer: Signer | None) -> bool:
    return signer is not None and not signer.has_signed(sbom.content, sbom.bundles)


def lacks_sbom(destination: Repository, release: Release, signer: Signer | None) -> bool:
    """Whether `attach_sbom` has anything to write."""
    sbom = find_sbom(destination, release)
    return sbom is None or not _is_stored(destination, release, sbom) or _lacks_signature(sbom, signer)


def attach_sbom(source: Repository, destination: Repository, release: Release, signer: Signer | None) -> None:
    """The parts and the index must be in the destination. If it has no SBOM and the source has, that one is taken."""
    sbom = find_sbom(destination, release) or find_sbom(source, release)
    if sbom is None or _lacks_signature(sbom, signer):
        # Only what was made here is signed. Of an earlier SBOM, the run that it names is kept.
        claims = claims_about(release.digest, sbom.content) if sbom else None
        run = claims.run if claims else CiRun.of_environment(os.environ)
        content = make_sbom(release, read_details(destination, release.artifacts), run)
        bundles = sbom.bundles if sbom and sbom.content == content else ()
        if signer:
            bundles = (signer.sign(content), *bundles)[:MAX_SIGNATURES]
        sbom = Statement(SBOM, content, bundles, Descriptor.of(release.content, INDEX))
    _store(destination, release, sbom)


def copy_sbom(source: Repository, destination: Repository, published: Release) -> None:
    """Also to a partial mirror: a referrer's subject need not be there."""
    offered = find_sbom(source, published)
    if offered and (sbom := _merged(find_sbom(destination, published), offered)):
        _store(destination, published, sbom)
