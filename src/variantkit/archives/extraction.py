"""The one extractor, for parts, sources and wheels, and the one way to write a tar."""

import os
import shutil
import stat
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Literal, Protocol, cast

from variantkit.errors import InputError
from variantkit.system.files import CHUNK
from variantkit.system.stopping import check_stopped

MAX_BYTES = 64 << 30
MAX_ENTRIES = 500_000
# Any fixed time in the past: one in the future would make ninja regenerate for ever.
EPOCH = 1_000_000_000


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class ArchiveError(InputError):
    def __init__(self, fault: str) -> None:
        super().__init__(f"The archive was refused: {fault}.", "Get a sound copy from whoever made it.")


@dataclass(frozen=True)
class Entry:
    name: str
    kind: Literal["file", "directory", "symlink", "hardlink", "special"]
    mode: int
    size: int = 0
    target: str = ""
    content: Readable | None = None


class _Forward:
    """Lets tarfile walk a stream without its own buffering, which halves the speed."""

    def __init__(self, stream: Readable) -> None:
        self._stream = stream
        self._position = 0

    def read(self, size: int) -> bytes:
        if not 0 <= size <= CHUNK:
            raise ArchiveError("a header is larger than 1 MiB")
        content = self._stream.read(size)
        while len(content) < size and (more := self._stream.read(size - len(content))):
            content += more
        self._position += len(content)
        return content

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        while self._position < position and self.read(min(CHUNK, position - self._position)):
            pass


def tar_entries(stream: Readable) -> Iterator[Entry]:
    forward = _Forward(stream)
    try:
        with tarfile.open(fileobj=cast("IO[bytes]", forward), mode="r:") as archive:
            while member := archive.next():
                if member.isreg() and not member.issparse():
                    yield Entry(member.name, "file", member.mode, member.size, content=forward)
                elif member.issym() or member.islnk():
                    kind: Literal["symlink", "hardlink"] = "symlink" if member.issym() else "hardlink"
                    yield Entry(member.name, kind, 0, target=member.linkname)
                else:
                    yield Entry(member.name, "directory" if member.isdir() else "special", 0)
    except (tarfile.TarError, RecursionError, ValueError) as error:
        raise ArchiveError(f"it is not a sound tar file ({error})") from None


def _place(name: str, root: Path) -> Path:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or "\0" in name:
        raise ArchiveError(f"the path '{name}' leads outside it")
    return root / path


def _write(entry: Entry, content: Readable, path: Path) -> None:
    if entry.mode & (stat.S_ISUID | stat.S_ISGID):
        raise ArchiveError(f"'{entry.name}' is setuid or setgid")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        remaining = entry.size
        while remaining > 0:
            if not (chunk := content.read(min(CHUNK, remaining))):
                raise ArchiveError(f"'{entry.name}' is cut short")
            remaining -= file.write(chunk)
    path.chmod(0o755 if entry.mode & stat.S_IXUSR else 0o644)
    os.utime(path, (EPOCH, EPOCH))


def _make_links(links: list[Entry], root: Path) -> None:
    """Links come last, so that no file is ever written through one."""
    for entry in links:
        path = _place(entry.name, root)
        if not entry.target or "\0" in entry.target:
            raise ArchiveError(f"the link '{entry.name}' leads nowhere")
        if Path(os.path.realpath(path.parent)) != path.parent:
            raise ArchiveError(f"the link '{entry.name}' is inside another link")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(entry.target)
    for entry in links:
        if entry.target.startswith("/") or not Path(os.path.realpath(root / entry.name)).is_relative_to(root):
            raise ArchiveError(f"the link '{entry.name}' leads outside it")


def extract(
    entries: Iterable[Entry],
    root: Path,
    *,
    max_bytes: int = MAX_BYTES,
    max_entries: int = MAX_ENTRIES,
    links: bool = False,
) -> None:
    """Unpack into the empty directory `root`, which the caller discards if this raises."""
    root = root.resolve()
    symlinks = []
    try:
        for count, entry in enumerate(entries, 1):
            check_stopped()
            path = _place(entry.name, root)
            is_copy = entry.kind == "hardlink" and links
            max_bytes -= _place(entry.target, root).stat().st_size if is_copy else entry.size
            if count > max_entries or max_bytes < 0 or entry.size < 0:
                raise ArchiveError(f"it holds more {'entries' if count > max_entries else 'bytes'} than it may")
            if entry.content:
                _write(entry, entry.content, path)
            elif entry.kind == "directory":
                path.mkdir(parents=True, exist_ok=True)
            elif entry.kind == "symlink" and links:
                symlinks.append(entry)
            elif is_copy:
                shutil.copy2(_place(entry.target, root), path)
            else:
                raise ArchiveError(f"'{entry.name}' is a link or a device")
        _make_links(symlinks, root)
    except (FileExistsError, FileNotFoundError, NotADirectoryError, IsADirectoryError, shutil.SameFileError):
        raise ArchiveError("two of its entries conflict") from None
    except (zlib.error, EOFError) as error:
        raise ArchiveError(f"it is damaged ({error})") from None


def file_member(location: Path, name: str) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    status = location.stat()
    member.size, member.mode = status.st_size, 0o755 if status.st_mode & stat.S_IXUSR else 0o644
    return member


def write_members(members: Iterable[tuple[tarfile.TarInfo, Path | None]], stream: IO[bytes]) -> None:
    """Each with the file that holds its bytes, if it has any."""
    with tarfile.open(fileobj=stream, mode="w|", format=tarfile.PAX_FORMAT, bufsize=1 << 16) as archive:
        for member, location in members:
            with location.open("rb") if location else nullcontext() as content:
                archive.addfile(member, content)


def write_tar(files: Iterable[tuple[Path, str]], stream: IO[bytes]) -> None:
    """The same files give the same bytes: no times, owners or order of the machine leak in."""
    by_name = sorted(files, key=lambda pair: pair[1])
    write_members(((file_member(location, name), location) for location, name in by_name), stream)
