"""Reads a stream that may be compressed in any of the usual ways."""

import bz2
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from variantkit.archives.extraction import ArchiveError, Readable
from variantkit.system.files import CHUNK
from variantkit.system.stopping import check_stopped

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DECOMPRESSION_ERRORS = (zstd.ZstdError, zlib.error, lzma.LZMAError, EOFError, OSError)
_MAGIC_BYTES = 6
_READERS = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open, b"\x28\xb5\x2f\xfd": zstd.open}
MAGICS = tuple(_READERS)


class ChunkReader:
    """Presents chunks of any size as a file."""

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
    """Returns fewer bytes only at the end of the stream."""
    content = bytearray()
    while len(content) < size and (more := stream.read(min(CHUNK, size - len(content)))):
        content += more
    return bytes(content)


def chunks_of(stream: Readable) -> Iterator[bytes]:
    return iter(partial(stream.read, CHUNK), b"")


def decompressed(stream: Readable) -> Iterator[bytes]:
    """The first bytes decide the format, since names and media types are often wrong."""
    start = read_exactly(_MAGIC_BYTES, stream)
    whole: Readable = ChunkReader(chain([start], chunks_of(stream)))
    for magic, reader in _READERS.items():
        if start.startswith(magic):
            whole = reader(whole)  # type: ignore[operator]
    try:
        yield from chunks_of(whole)
    except DECOMPRESSION_ERRORS as error:
        if isinstance(error, OSError) and error.errno:  # gzip and bz2 report damage with no errno
            raise
        raise ArchiveError(f"it is damaged, and does not decompress ({error})") from None
