"""What `publish` makes sure of before it signs: a signature vouches for every byte that the index leads to."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, cast

import zstandard

from variantkit.archives.extraction import ArchiveError, tar_entries
from variantkit.errors import InputError, IntegrityError
from variantkit.model.release.part import FileRecord, Part
from variantkit.net.parallel import in_parallel
from variantkit.oci.blobs import counted, drain
from variantkit.oci.copying import blobs_below, is_complete
from variantkit.oci.repository import Repository, checked
from variantkit.repo.bundles import sound_bundles
from variantkit.repo.catalog import release_under
from variantkit.repo.entries import Artifact, IndexEntry
from variantkit.reporter import Reporter
from variantkit.system.files import CHUNK

IsSigned = Callable[[bytes, Sequence[bytes]], bool]
"""Whether any of these bundles is an accepted signature of that index."""


def signed_entries(
    repository: Repository, engine: str, keys: Collection[str], is_signed: IsSigned
) -> dict[str, IndexEntry]:
    """By key, the parts that an earlier signature vouches for. Anyone who can write there can move a part's tag."""
    found: dict[str, IndexEntry] = {}
    for name in reversed(repository.releases(engine) if keys else []):
        release = release_under(repository, f"{engine}-{name}")
        wanted = {each.key: each for each in release.entries if each.key in keys} if release else {}
        new = {key: each for key, each in wanted.items() if key and key not in found}
        if release and new and is_signed(release.content, sound_bundles(repository, release.digest)):
            whole = in_parallel(lambda each: is_complete(repository, each.manifest), list(new.values()), workers=8)
            found |= {key: each for (key, each), is_whole in zip(new.items(), whole, strict=True) if is_whole}
        if len(found) == len(keys):
            break
    return found


class _Chunks:
    """For zstandard, which takes a piece of any size."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks

    def read(self, _size: int = -1, /) -> bytes:
        return next(self._chunks, b"")


def _holds(chunks: Iterator[bytes], files: Sequence[FileRecord]) -> bool:
    """Whether the layer has these files and no others. Nothing is written to the disk."""
    unseen = {file.path: file for file in files}
    stream = zstandard.ZstdDecompressor().stream_reader(cast("IO[bytes]", _Chunks(chunks)), read_across_frames=True)
    try:
        for entry in (each for each in tar_entries(stream) if each.kind != "directory"):
            file = unseen.pop(entry.name, None)
            if file is None or entry.content is None or entry.size != file.size:
                return False
            digest = hashlib.sha256()
            for start in range(0, file.size, CHUNK):
                digest.update(entry.content.read(min(CHUNK, file.size - start)))
            if f"sha256:{digest.hexdigest()}" != file.digest:
                return False
    except (zstandard.ZstdError, ArchiveError):
        return False
    return not unseen


def _files_by_layer(source: Repository, entry: IndexEntry) -> dict[str, tuple[FileRecord, ...]]:
    """Empty for a later variantkit's entry or config, of which only the digests can be checked."""
    if isinstance(entry.part, Part):
        with suppress(InputError):
            return source.contents(Artifact(entry.part, entry.manifest))[1].files
    return {}


def _check_entry(source: Repository, reporter: Reporter, entry: IndexEntry) -> None:
    layers = _files_by_layer(source, entry)
    for blob in blobs_below(source, entry.manifest):
        with reporter.task(f"Checking {entry.name}", "bytes") as progress:
            chunks = counted(checked(source.stream_blob(blob), blob), blob, progress)
            is_as_listed = blob.digest not in layers or _holds(chunks, layers[blob.digest])
            drain(chunks)
        if not is_as_listed:
            raise IntegrityError(
                f"{entry.label} in {source.reference} does not hold the files that it lists, so it is not signed.",
                "Find out who wrote it there. To build it again under a new key, name it in the recipe's [rebuilds].",
            )


def check_contents(source: Repository, entries: Sequence[IndexEntry], reporter: Reporter) -> None:
    """Each must be the part that the index describes, with the files that it lists."""
    in_parallel(partial(_check_entry, source, reporter), entries)
