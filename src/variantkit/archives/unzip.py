"""Reads a zip file's entries in bounded memory."""

import bz2
import lzma
import os
import re
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import IO

from variantkit.archives.extraction import ArchiveError, Entry, Readable

MAX_EXPANSION = 1100
"""Deflate cannot reach it, and no real binaries come near."""
_ALWAYS_ALLOWED_BYTES = 64 << 20
_DRIVE = re.compile("[A-Za-z]:/")
_LZMA_HEADER = struct.Struct("<4xBI")
_LZMA_MEMORY_BYTES = 256 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError, RuntimeError, ValueError, OSError)


def _lzma_filter(stream: IO[bytes], size: int) -> dict[str, int]:
    properties, dictionary = _LZMA_HEADER.unpack(stream.read(_LZMA_HEADER.size))
    dictionary = max(4096, min(dictionary, size, _LZMA_MEMORY_BYTES))
    bits = {"lc": properties % 9, "lp": properties // 9 % 5, "pb": properties // 45}
    return {"id": lzma.FILTER_LZMA1, "dict_size": dictionary, **bits}


def _open(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Readable:
    """Zipfile inflates bzip2 and LZMA with no bound, so their raw bytes go to readers that have one."""
    if member.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        return archive.open(member)
    raw = copy(member)
    raw.compress_type, raw.file_size = zipfile.ZIP_STORED, member.compress_size
    del raw.CRC  # it is that of the inflated bytes
    stream = archive.open(raw)
    if member.compress_type == zipfile.ZIP_BZIP2:
        return bz2.BZ2File(stream)
    return lzma.LZMAFile(stream, format=lzma.FORMAT_RAW, filters=[_lzma_filter(stream, member.file_size)])


class _Content:
    """A member's bytes, checked as they pass."""

    def __init__(self, stream: Readable, member: zipfile.ZipInfo) -> None:
        self._stream, self._member = stream, member
        self._remaining, self._checksum = member.file_size, 0

    def read(self, size: int) -> bytes:
        try:
            chunk = self._stream.read(min(size, self._remaining))
        except _DAMAGE as error:
            raise ArchiveError(f"'{self._member.filename}' is damaged ({error})") from None
        self._remaining -= len(chunk)
        self._checksum = zlib.crc32(chunk, self._checksum)
        if not self._remaining and self._checksum != self._member.CRC:
            raise ArchiveError(f"'{self._member.filename}' is damaged (it does not match its checksum)")
        return chunk


def _entry(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Entry:
    # PowerShell and .NET part names with backslashes. The extractor checks the path as it is read here.
    name, mode = member.filename.replace("\\", "/"), member.external_attr >> 16
    if _DRIVE.match(name):
        raise ArchiveError(f"the path '{member.filename}' leads outside it")
    if name.endswith("/"):
        return Entry(name, "directory", 0)
    content = _Content(_open(archive, member), member)
    if stat.S_ISLNK(mode):
        return Entry(name, "symlink", 0, target=os.fsdecode(content.read(4096)))
    return Entry(name, "file", mode, member.file_size, content=content)


def most_unpacked_bytes(path: Path) -> int:
    return max(_ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size)


def zip_entries(path: Path) -> Iterator[Entry]:
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > most_unpacked_bytes(path):
                raise ArchiveError(f"{path.name} unpacks to over {MAX_EXPANSION:,} times its size, which is the limit")
            for member in archive.infolist():
                yield _entry(archive, member)
        except _DAMAGE as error:
            raise ArchiveError(f"{path.name} is not a sound zip file ({error})") from None
