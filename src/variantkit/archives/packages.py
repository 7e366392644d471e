"""Lists and unpacks tars, zips, wheels, conda packages and Debian packages. The content decides which it is."""

import posixpath
import re
import stat
import zipfile
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from variantkit.archives.compression import MAGICS, ChunkReader, decompressed, read_exactly
from variantkit.archives.extraction import MAX_BYTES, ArchiveError, Entry, Readable, extract, tar_entries
from variantkit.archives.unzip import max_unpacked_bytes, zip_entries
from variantkit.system.files import CHUNK

_Entries = Generator[Entry, None, None]
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_DEB = b"!<arch>\ndebian-binary"
_AR_MAGIC_BYTES, _AR_HEADER = 8, re.compile(rb"(?s)(?P<name>.{16}).{32}(?P<size>[0-9][0-9 ]{9})`\n")
_AR_HEADER_BYTES = 60
_TAR_MAGIC = slice(257, 262)
_MAX_PADDING_CHUNKS = 16
_CONDA_MEMBER = re.compile(r"(pkg|info)-[^/]+\.tar\.zst")


def _tar(stream: Readable) -> Iterator[Entry]:
    """Reads past the last entry, because a compressed stream has its checksum at the end."""
    chunks = decompressed(stream)
    yield from tar_entries(ChunkReader(chunks))
    for _ in zip(range(_MAX_PADDING_CHUNKS), chunks, strict=False):
        pass


def _zip(path: Path) -> _Entries:
    """A .conda is a zip of two tars."""
    for entry in zip_entries(path):
        if entry.content and _CONDA_MEMBER.fullmatch(entry.name):
            yield from _tar(entry.content)
        else:
            yield entry


def _relocated(entry: Entry) -> Entry:
    """Makes an entry that was meant for a system's root fit to unpack in any directory."""
    if entry.kind == "symlink":
        folder = posixpath.dirname(posixpath.normpath(f"/{entry.name.lstrip('/')}"))
        return replace(entry, target=posixpath.relpath(posixpath.join(folder, entry.target), folder))
    return replace(entry, mode=entry.mode & ~(stat.S_ISUID | stat.S_ISGID))


def _slice(stream: Readable, size: int) -> Iterator[bytes]:
    while size and (chunk := stream.read(min(size, CHUNK))):
        size -= len(chunk)
        yield chunk


def _deb(path: Path) -> _Entries:
    with path.open("rb") as file:
        file.seek(_AR_MAGIC_BYTES)
        while header := _AR_HEADER.fullmatch(read_exactly(_AR_HEADER_BYTES, file)):
            size = int(header["size"].split()[0])
            if header["name"].startswith(b"data.tar"):
                entries = _tar(ChunkReader(_slice(file, size)))
                yield from (_relocated(entry) for entry in entries if entry.kind != "special")
                return
            file.seek(size + size % 2, 1)
    raise ArchiveError(f"{path.name} is a Debian package that is cut short, or has no data")


def _tar_file(path: Path) -> _Entries:
    with path.open("rb") as file:
        yield from _tar(file)


def package_entries(path: Path) -> _Entries | None:
    """None if the file is no archive."""
    with path.open("rb") as file:
        start = file.read(_TAR_MAGIC.stop)
    if start.startswith(_DEB):
        return _deb(path)
    if start.startswith(MAGICS) or start[_TAR_MAGIC] == b"ustar":
        return _tar_file(path)
    # A zip may have a script in front of it.
    is_zip = start.startswith(_ZIP) or (start.startswith(b"#!") and zipfile.is_zipfile(path))
    return _zip(path) if is_zip or path.suffix in (".whl", ".zip", ".conda") else None


def unpack(path: Path, tree: Path) -> None:
    """`tree` must be empty."""
    entries = package_entries(path)
    if entries is None:
        raise ArchiveError("it is neither a tar nor a zip file")
    # Also after an error, because an open file cannot be deleted on every system.
    with closing(entries):
        extract(entries, tree, max_bytes=min(MAX_BYTES, max_unpacked_bytes(path)), links=True)
