"""Reads a zip file's entries in bounded memory."""

import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from variantkit.archives.compression import DECOMPRESSION_ERRORS, ChunkReader, chunks_of
from variantkit.archives.extraction import ArchiveError, Entry

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

MAX_EXPANSION = 1100
"""Deflate cannot compress this well, and no real binaries come near it with any method."""
_ALWAYS_ALLOWED_BYTES = 64 << 20
_DRIVE = re.compile("[A-Za-z]:/")
_ERRORS = (*DECOMPRESSION_ERRORS, zipfile.BadZipFile, RuntimeError, ValueError)
# The first releases of Python 3.14 limit the memory of deflate only. This attribute came with the fix.
_LIMITS_EVERY_METHOD = hasattr(vars(zipfile)["LZMADecompressor"], "needs_input")


def _chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    if not _LIMITS_EVERY_METHOD and member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ArchiveError(f"'{member.filename}' is compressed in a way that only a newer Python reads safely")
    try:
        with archive.open(member) as stream:
            yield from chunks_of(stream)
    except _ERRORS as error:
        raise ArchiveError(f"'{member.filename}' is damaged ({error})") from None


def _entry(member: zipfile.ZipInfo, content: ChunkReader) -> Entry:
    # PowerShell and .NET write paths with backslashes.
    name, mode = member.filename.replace("\\", "/"), member.external_attr >> 16
    if _DRIVE.match(name):
        raise ArchiveError(f"the path '{member.filename}' leads outside it")
    if name.endswith("/"):
        return Entry(name, "directory", 0)
    if stat.S_ISLNK(mode):
        return Entry(name, "symlink", 0, target=os.fsdecode(content.read(4096)))
    return Entry(name, "file", mode, member.file_size, content=content)


def max_unpacked_bytes(path: Path) -> int:
    return max(_ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size)


def zip_entries(path: Path) -> Iterator[Entry]:
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            if sum(member.file_size for member in archive.infolist()) > max_unpacked_bytes(path):
                raise ArchiveError(f"{path.name} unpacks to over {MAX_EXPANSION:,} times its size, which is the limit")
            for member in archive.infolist():
                content = ChunkReader(_chunks(archive, member))
                yield _entry(member, content)
                content.read(1)  # so that a member that claims to be empty has its checksum compared too
        except _ERRORS as error:
            raise ArchiveError(f"{path.name} is not a valid zip file ({error})") from None
