"""Reads the files of an image from its layers, as they stream past. Nothing is unpacked or run."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO, cast

import zstandard

from variantkit.archive import MAX_BYTES, MAX_ENTRIES, ArchiveError, Entry, Readable, tar_entries
from variantkit.events import Reporter
from variantkit.files import CHUNK
from variantkit.oci.blobs import drain, use_blob
from variantkit.oci.image_spec import Image
from variantkit.oci.image_tree import FileTree
from variantkit.oci.repository import Repository
from variantkit.stopping import check_stopped

MAX_FILE_BYTES = 128 << 20
"""Of one that is read into memory."""
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_MAX_WINDOW = 1 << 27
_END_OF_TAR = bytes(3 * 512)


class _Stream:
    """Chunks of any size, as a file."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._current = filter(None, chunks), io.BytesIO()

    def read(self, size: int) -> bytes:
        content = self._current.read(size)
        if size and not content:
            check_stopped()
            self._current = io.BytesIO(next(self._chunks, b""))
            content = self._current.read(size)
        return content


def _exactly(size: int, stream: Readable) -> bytes:
    """Fewer only at the end."""
    content = bytearray()
    while len(content) < size and (more := stream.read(min(CHUNK, size - len(content)))):
        content += more
    return bytes(content)


def _pieces(stream: Readable) -> Iterator[bytes]:
    return iter(partial(stream.read, CHUNK), b"")


def _decompressed(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The first bytes decide, as in Docker: some tools put the wrong media type on a layer."""
    blob = _Stream(chunks)
    magic = _exactly(len(_ZSTD), blob)
    whole = cast("IO[bytes]", _Stream(chain([magic], _pieces(blob))))
    if magic.startswith(_GZIP):
        return _pieces(gzip.GzipFile(fileobj=whole, mode="rb"))
    if magic == _ZSTD:
        decompressor = zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW)
        return _pieces(decompressor.stream_reader(whole, read_across_frames=True))
    return _pieces(whole)


def _within_limits(entries: Iterable[Entry]) -> Iterator[Entry]:
    total = 0
    for count, entry in enumerate(entries, 1):
        total += entry.size
        if count > MAX_ENTRIES or total > MAX_BYTES or entry.size < 0:
            raise ArchiveError(f"a layer holds more {'entries' if count > MAX_ENTRIES else 'bytes'} than it may")
        yield entry


class ImageFiles:
    def __init__(self, repository: Repository, image: Image, reporter: Reporter) -> None:
        self._repository, self._image, self._reporter = repository, image, reporter
        self.tree = FileTree()
        for number in range(len(image.layers)):
            self.tree.add_layer(number, self._headers(number))

    def visit_layer(self, number: int, visit: Callable[[Iterator[Entry]], None], verb: str = "Reading") -> None:
        """`visit` may stop early. It is called a second time if the first download turns out to be damaged."""

        def use(chunks: Iterator[bytes]) -> None:
            try:
                # `umoci insert` ends its tar with the last byte of the last file, and Docker accepts that.
                tar = _Stream(chain(_decompressed(chunks), [_END_OF_TAR]))
                visit(_within_limits(tar_entries(tar)))
            except (zstandard.ZstdError, zlib.error, gzip.BadGzipFile, EOFError) as error:
                drain(chunks)  # a wrong digest is the better explanation
                raise ArchiveError(f"a layer does not decompress ({error})") from None
            except ArchiveError:
                drain(chunks)
                raise
            drain(chunks)

        with self._reporter.task(f"{verb} layer {number + 1} of {len(self._image.layers)}", "bytes") as progress:
            use_blob(self._repository, self._image.layers[number], progress, use)

    def _headers(self, number: int) -> list[Entry]:
        headers: list[Entry] = []

        def collect(entries: Iterator[Entry]) -> None:
            headers[:] = (replace(entry, content=None) for entry in entries)

        self.visit_layer(number, collect, "Listing")
        return headers

    def _contents(self, number: int, positions: set[int]) -> dict[int, bytes]:
        contents: dict[int, bytes] = {}

        def collect(entries: Iterator[Entry]) -> None:
            for position, entry in zip(range(max(positions) + 1), entries, strict=False):
                if position in positions and entry.content:
                    if entry.size > MAX_FILE_BYTES:
                        raise ArchiveError(f"'{entry.name}' is larger than {MAX_FILE_BYTES >> 20} MiB")
                    contents[position] = _exactly(entry.size, entry.content)

        self.visit_layer(number, collect)
        return contents

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Those of the paths that lead to a file. Each layer that holds one is read again, once."""
        files = {path: node for path in paths if (node := self.tree.file(path))}
        by_layer = {
            number: self._contents(number, {node.position for node in files.values() if node.layer == number})
            for number in sorted({node.layer for node in files.values()})
        }
        return {path: by_layer[node.layer][node.position] for path, node in files.items()}
