"""Finds the parts that a repository lacks, and copies them there."""

from collections.abc import Sequence
from dataclasses import dataclass

from variantkit.errors import IntegrityError
from variantkit.model.base import digest_of
from variantkit.model.release.tags import entry_tag, part_tag
from variantkit.net.parallel import WORKERS, in_parallel
from variantkit.oci.blobs import copy_blob
from variantkit.oci.graph import Graph, is_complete
from variantkit.oci.repository import Repository, TaggedManifest
from variantkit.oci.spec import MAX_ENTRIES, Descriptor
from variantkit.repo.artifacts import IndexEntry
from variantkit.repo.index import Release
from variantkit.reporter import Reporter


@dataclass(frozen=True)
class Copy:
    """An entry that a destination lacks, wholly or in part, and its tag there."""

    entry: IndexEntry
    tag: str

    def __str__(self) -> str:
        return f"copy {self.entry.label}"


def _needed_copy(destination: Repository, entry: IndexEntry) -> Copy | None:
    tag = part_tag(entry.key) if entry.key else entry_tag(entry.digest)
    tagged = destination.find_intact_manifest(tag)
    if tagged and digest_of(tagged) != entry.digest:
        # A part's tag never moves, and in this repository it holds another build of the part.
        tag = entry_tag(entry.digest)
        tagged = destination.find_intact_manifest(tag)
    has_tag = tagged or not entry.manifest.is_manifest  # a blob needs none
    return None if has_tag and is_complete(destination, entry.manifest) else Copy(entry, tag)


def needed_copies(destination: Repository, entries: Sequence[IndexEntry]) -> list[Copy]:
    return list(filter(None, in_parallel(lambda entry: _needed_copy(destination, entry), entries, workers=8)))


def _copy_batch(source: Repository, destination: Repository, batch: Sequence[Copy], reporter: Reporter) -> None:
    """Blobs go first, so that a tag never leads to something that is missing."""
    blobs: dict[str, tuple[Descriptor, str]] = {}
    manifests = []
    graphs = in_parallel(lambda copy: Graph.read(source, copy.entry.manifest), batch)
    for copy, graph in zip(batch, graphs, strict=True):
        blobs |= {digest: (blob, copy.entry.name) for digest, blob in graph.blobs.items()}
        for digest, (content, media_type) in graph.manifests.items():
            # Nested manifests get tags too. Quay keeps only tagged manifests, and those that a tagged index lists.
            tag = copy.tag if digest == copy.entry.digest else entry_tag(digest)
            manifests.append(TaggedManifest(content, media_type, tag))
    in_parallel(lambda named: copy_blob(source, destination, named[0], named[1], reporter), blobs.values())
    destination.write_manifests(manifests)


def make_copies(source: Repository, destination: Repository, copies: Sequence[Copy], reporter: Reporter) -> None:
    destination.remove_leftovers()
    # Quay deletes a blob after an hour if no manifest uses it, so a registry gets small batches. A layout rewrites its
    # index.json for each batch, so it gets one.
    batch_size = MAX_ENTRIES if destination.is_local else 2 * WORKERS
    for start in range(0, len(copies), batch_size):
        _copy_batch(source, destination, copies[start : start + batch_size], reporter)


def require_complete(repository: Repository, release: Release) -> None:
    if lost := needed_copies(repository, release.entries):
        raise IntegrityError(
            f"{repository.reference} has lost some of {', '.join(copy.entry.label for copy in lost)}.",
            "Publish the release again, which restores it.",
        )
