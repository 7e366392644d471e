"""Copies manifests with all that they refer to, and finds what a destination has lost."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from variantkit.errors import InputError, IntegrityError, NotFoundError
from variantkit.model.base import digest_of
from variantkit.net.parallel import WORKERS, in_parallel
from variantkit.oci.blobs import cached_path, drain, use_blob
from variantkit.oci.repository import Repository, TaggedManifest
from variantkit.oci.spec import INDEX_TYPES, MANIFEST_TYPES, MAX_ENTRIES, Descriptor, Index, Manifest, decode
from variantkit.repo.entries import Artifact, IndexEntry
from variantkit.repo.tags import entry_tag, part_tag
from variantkit.reporter import Reporter

_MAX_DEPTH = 8


@dataclass
class _Contents:
    """A manifest and all below it, by digest. Each manifest comes after those that it lists."""

    manifests: dict[str, TaggedManifest] = field(default_factory=dict)
    blobs: dict[str, Descriptor] = field(default_factory=dict)

    @classmethod
    def read(cls, repository: Repository, root: Descriptor, tag: str | None = None) -> "_Contents":
        contents = cls()
        contents._add(repository, root, tag, depth=0)
        return contents

    def _add(self, repository: Repository, descriptor: Descriptor, tag: str | None, depth: int) -> None:
        what = f"The manifest {descriptor.digest}"
        if descriptor.digest in self.manifests:
            return
        if descriptor.media_type not in (*MANIFEST_TYPES, *INDEX_TYPES):
            self.blobs[descriptor.digest] = descriptor
            return
        if depth > _MAX_DEPTH or len(self.manifests) > MAX_ENTRIES:
            raise InputError(f"{what} is nested too deeply, or among too many others.", "Tell whoever published it.")
        content = repository.described_manifest(descriptor)
        if descriptor.media_type in INDEX_TYPES:
            for child in decode(content, Index, what).manifests:
                self._add(repository, child, None, depth + 1)
        else:
            manifest = decode(content, Manifest, what)
            self.blobs |= {blob.digest: blob for blob in (manifest.config, *manifest.layers)}
        # Every level gets a tag: Quay keeps only what a tag holds, or an index directly under one.
        tag = tag or entry_tag(descriptor.digest)
        self.manifests[descriptor.digest] = TaggedManifest(content, descriptor.media_type, tag)


def blobs_below(repository: Repository, manifest: Descriptor) -> list[Descriptor]:
    return list(_Contents.read(repository, manifest).blobs.values())


def is_complete(repository: Repository, manifest: Descriptor) -> bool:
    """Whether the repository has the manifest and all that it refers to."""
    try:
        blobs = blobs_below(repository, manifest)
    except (NotFoundError, IntegrityError):
        return False
    return all(map(repository.has_blob, blobs))


def find_complete_part(repository: Repository, key: str) -> Artifact | None:
    """None if the part must be made again."""
    artifact = repository.find_part(key) if repository.find_sound_manifest(part_tag(key)) else None
    return artifact if artifact and is_complete(repository, artifact.manifest) else None


@dataclass(frozen=True)
class Copy:
    """An entry that a destination lacks, wholly or in part, and its tag there."""

    entry: IndexEntry
    tag: str


def _needed_copy(destination: Repository, entry: IndexEntry) -> Copy | None:
    tag = part_tag(entry.key) if entry.key else entry_tag(entry.digest)
    tagged = destination.find_sound_manifest(tag)
    if tagged and digest_of(tagged) != entry.digest:
        # A part's tag never moves, and here it holds another packing.
        tag = entry_tag(entry.digest)
        tagged = destination.find_sound_manifest(tag)
    is_blob = entry.manifest.media_type not in (*MANIFEST_TYPES, *INDEX_TYPES)
    return None if (tagged or is_blob) and is_complete(destination, entry.manifest) else Copy(entry, tag)


def needed_copies(destination: Repository, entries: Sequence[IndexEntry]) -> list[Copy]:
    return list(filter(None, in_parallel(lambda entry: _needed_copy(destination, entry), entries, workers=8)))


def copy_blob(source: Repository, destination: Repository, blob: Descriptor, owner: str, reporter: Reporter) -> None:
    if destination.has_blob(blob):
        return
    with reporter.task(f"Copying {owner}", "bytes") as progress:
        use_blob(source, blob, progress, drain)
        destination.write_blob(blob, source.blob_file(blob) or cached_path(blob), progress)


def _copy_batch(source: Repository, destination: Repository, batch: Sequence[Copy], reporter: Reporter) -> None:
    """Blobs go first, so that a tag never points at a gap."""
    contents = in_parallel(lambda copy: _Contents.read(source, copy.entry.manifest, copy.tag), batch)
    blobs: dict[str, Descriptor] = {}
    owners: dict[str, str] = {}
    for copy, each in zip(batch, contents, strict=True):
        blobs |= each.blobs
        owners |= dict.fromkeys(each.blobs, copy.entry.name)

    in_parallel(lambda blob: copy_blob(source, destination, blob, owners[blob.digest], reporter), blobs.values())
    destination.write_manifests([manifest for each in contents for manifest in each.manifests.values()])


def make_copies(source: Repository, destination: Repository, copies: Sequence[Copy], reporter: Reporter) -> None:
    destination.remove_leftovers()
    # Quay keeps a blob that no manifest uses for only an hour, while a layout rewrites its index for each batch.
    batch_size = MAX_ENTRIES if destination.is_local else 2 * WORKERS
    for start in range(0, len(copies), batch_size):
        _copy_batch(source, destination, copies[start : start + batch_size], reporter)
