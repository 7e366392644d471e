"""Reads a stream that may be compressed in any of the usual ways."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, cast

import zstandard

from variantkit.archives.extraction import ArchiveError, Readable
from variantkit.system.files import CHUNK
from variantkit.system.stopping import check_stopped

_MAX_WINDOW = 1 << 27
_MAGIC_BYTES = 6


def _zstd(stream: IO[bytes]) -> Readable:
    return zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW).stream_reader(stream, read_across_frames=True)


_READERS = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open, b"\x28\xb5\x2f\xfd": _zstd}
MAGICS = tuple(_READERS)


class ChunkReader:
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


def read_exactly(size: int, stream: Readable) -> bytes:
    """Fewer only at the end."""
    content = bytearray()
    while len(content) < size and (more := stream.read(min(CHUNK, size - len(content)))):
        content += more
    return bytes(content)


def _chunks_of(stream: Readable) -> Iterator[bytes]:
    return iter(partial(stream.read, CHUNK), b"")


def decompressed(stream: Readable) -> Iterator[bytes]:
    """The first bytes decide, since names and media types are often wrong."""
    start = read_exactly(_MAGIC_BYTES, stream)
    whole: Readable = ChunkReader(chain([start], _chunks_of(stream)))
    for magic, reader in _READERS.items():
        if start.startswith(magic):
            whole = reader(cast("IO[bytes]", whole))  # type: ignore[operator]
    try:
        yield from _chunks_of(whole)
    except (zstandard.ZstdError, zlib.error, lzma.LZMAError, EOFError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # gzip and bz2 report damage with no errno
            raise
        raise ArchiveError(f"it is damaged, and does not decompress ({error})") from None
