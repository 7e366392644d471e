"""Stores a release's SBOM as a referrer of its index. The first one that is published is kept."""

import os
from dataclasses import replace

from variantkit.errors import InputError, IntegrityError, NotFoundError
from variantkit.model.release.tags import sbom_tag
from variantkit.oci.cosign import Signer
from variantkit.oci.graph import is_complete
from variantkit.oci.referrers import intact_referrers, update_referrers
from variantkit.oci.repository import Repository
from variantkit.oci.spec import INDEX, MANIFEST, MAX_DOCUMENT_BYTES, Descriptor, Manifest, decode
from variantkit.release.sbom.provenance import CiRun, Details, ci_run_in, is_sbom_of, read_details
from variantkit.repo.index import Release
from variantkit.repo.signatures import MAX_SIGNATURES, Attachment, write_attachment

SBOM = "application/vnd.cyclonedx+json"


def make_sbom(release: Release, details: Details, run: CiRun | None) -> bytes:
    from variantkit.release.sbom.document import sbom_document  # noqa: PLC0415 - its library is slow to import

    content = sbom_document(release, details, run)
    if len(content) > MAX_DOCUMENT_BYTES:
        # Each part's config still lists its files.
        return sbom_document(release, details, run, is_brief=True)
    return content


def _intact_blob(repository: Repository, blob: Descriptor) -> bytes | None:
    try:
        return repository.small_blob(blob)
    except (NotFoundError, IntegrityError):
        return None


def _read_sbom(repository: Repository, name: str, release: Release) -> Attachment | None:
    """The release's SBOM under that tag or digest, with those of its signatures that are not lost."""
    content = repository.find_intact_manifest(name)
    if content is None:
        return None
    try:
        layers = decode(content, Manifest, "An SBOM").layers[: 1 + MAX_SIGNATURES]
        document, *bundles = [_intact_blob(repository, layer) for layer in layers] or [None]
    except InputError:
        return None
    if document is None or not is_sbom_of(document, release.digest):
        return None
    return Attachment(SBOM, document, tuple(filter(None, bundles)), Descriptor.of(release.content, INDEX))


def find_sbom(repository: Repository, release: Release) -> Attachment | None:
    """No signature is checked. If its tag is lost, the list of referrers may still lead to it."""
    if tagged := _read_sbom(repository, sbom_tag(release.digest), release):
        return tagged
    try:
        listed = [each.digest for each in intact_referrers(repository, release.digest) if each.artifact_type == SBOM]
    except InputError:
        return None
    found = (_read_sbom(repository, digest, release) for digest in listed[:MAX_SIGNATURES])
    return next(filter(None, found), None)


def _merged(stored: Attachment | None, offered: Attachment | None) -> Attachment | None:
    if stored is None or offered is None:
        return stored or offered
    if stored.content == offered.content:
        bundles = tuple(dict.fromkeys((*stored.bundles, *offered.bundles)))
        return replace(stored, bundles=bundles[:MAX_SIGNATURES])
    # Users who require a signature could not use an unsigned SBOM, so a signed one replaces it.
    return offered if offered.bundles and not stored.bundles else stored


def _is_lost(repository: Repository, referrer: Descriptor) -> bool:
    return referrer.artifact_type == SBOM and not is_complete(repository, referrer)


def _is_stored(repository: Repository, release: Release, sbom: Attachment) -> bool:
    manifest = Descriptor.of(sbom.manifest, MANIFEST)
    listed = intact_referrers(repository, release.digest)
    return (
        repository.find_intact_manifest(sbom_tag(release.digest)) == sbom.manifest
        and is_complete(repository, manifest)
        and manifest.digest in (each.digest for each in listed)
        and not any(_is_lost(repository, each) for each in listed)
    )


def _store(repository: Repository, release: Release, sbom: Attachment) -> None:
    written = write_attachment(repository, sbom, sbom_tag(release.digest))

    def is_outdated(referrer: Descriptor) -> bool:
        """Other tools' SBOMs stay listed, unless they are lost."""
        if referrer.artifact_type != SBOM or referrer.digest == written.digest:
            return False
        return _is_lost(repository, referrer) or _read_sbom(repository, referrer.digest, release) is not None

    update_referrers(repository, release.digest, [written], is_dropped=is_outdated)


def _lacks_signature(sbom: Attachment, signer: Signer | None) -> bool:
    return signer is not None and not signer.has_signed(sbom.content, sbom.bundles)


def lacks_sbom(destination: Repository, release: Release, signer: Signer | None) -> bool:
    """Whether `attach_sbom` has anything to write."""
    sbom = find_sbom(destination, release)
    return sbom is None or not _is_stored(destination, release, sbom) or _lacks_signature(sbom, signer)


def attach_sbom(source: Repository, destination: Repository, release: Release, signer: Signer | None) -> None:
    """The parts and the index must be in the destination. If it has no SBOM and the source has, that one is taken."""
    sbom = find_sbom(destination, release) or find_sbom(source, release)
    if sbom is None or _lacks_signature(sbom, signer):
        # Sign only an SBOM that was made here. If there was an earlier one, keep the CI run that it names.
        run = ci_run_in(sbom.content) if sbom else CiRun.of_environment(os.environ)
        content = make_sbom(release, read_details(destination, release.artifacts), run)
        bundles = sbom.bundles if sbom and sbom.content == content else ()
        if signer:
            bundles = (signer.sign(content), *bundles)[:MAX_SIGNATURES]
        sbom = Attachment(SBOM, content, bundles, Descriptor.of(release.content, INDEX))
    _store(destination, release, sbom)


def copy_sbom(source: Repository, destination: Repository, published: Release) -> None:
    """The destination may be a partial mirror, because a referrer's subject need not exist."""
    offered = find_sbom(source, published)
    if offered and (sbom := _merged(find_sbom(destination, published), offered)):
        _store(destination, published, sbom)
