"""The one extractor, for parts, sources and wheels, and the one way to write a tar."""

import errno
import os
import posixpath
import shutil
import stat
import sys
import tarfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Literal, Protocol, cast

from variantkit.errors import InputError
from variantkit.model.file_names import FileNames
from variantkit.system.files import CHUNK
from variantkit.system.machine import SYSTEM
from variantkit.system.stopping import check_stopped

if sys.version_info >= (3, 14):
    import tarfile as tar_filters
else:
    from backports.zstd import tarfile as tar_filters

MAX_BYTES = 64 << 30
MAX_ENTRIES = 500_000
# Any fixed time in the past: one in the future would make ninja regenerate for ever.
EPOCH = 1_000_000_000
_LONGEST_NAME = 4096
_MOST_LINKS = 40
_CONFLICTS = (errno.EEXIST, errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP)


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class ArchiveError(InputError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"The archive was refused: {reason}.", "Get a good copy from whoever made it.")


@dataclass(frozen=True)
class Entry:
    name: str
    kind: Literal["file", "directory", "symlink", "hardlink", "special"]
    mode: int
    size: int = 0
    target: str = ""
    content: Readable | None = None


class _ForwardOnly:
    """Lets tarfile walk a stream without its own buffering, which halves the speed."""

    def __init__(self, stream: Readable) -> None:
        self._stream = stream
        self._position = self._header_bytes = 0

    def read(self, size: int) -> bytes:
        """For headers. Some versions of tarfile read a large one in pieces, so the sum counts."""
        self._header_bytes += size
        if size < 0 or self._header_bytes > CHUNK:
            raise ArchiveError("a header is larger than 1 MiB")
        return self.read_content(size)

    def start_member(self) -> None:
        self._header_bytes = 0

    def read_content(self, size: int) -> bytes:
        content = self._stream.read(size)
        while len(content) < size and (more := self._stream.read(size - len(content))):
            content += more
        self._position += len(content)
        return content

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        while self._position < position and self.read_content(min(CHUNK, position - self._position)):
            pass


def tar_entries(stream: Readable) -> Iterator[Entry]:
    forward = _ForwardOnly(stream)
    content: Readable = SimpleNamespace(read=forward.read_content)
    try:
        with tarfile.open(fileobj=cast("IO[bytes]", forward), mode="r:") as archive:
            while member := archive.next():
                forward.start_member()
                if member.isreg() and not member.issparse():
                    yield Entry(member.name, "file", member.mode, member.size, content=content)
                elif member.issym() or member.islnk():
                    kind: Literal["symlink", "hardlink"] = "symlink" if member.issym() else "hardlink"
                    yield Entry(member.name, kind, 0, target=member.linkname)
                else:
                    yield Entry(member.name, "directory" if member.isdir() else "special", 0)
    except (tarfile.TarError, RecursionError, ValueError) as error:
        raise ArchiveError(f"it is not a valid tar file ({error})") from None


def _path_in(root: Path, name: str, names: FileNames) -> Path:
    """No link exists while files are written, so the name alone tells where a file lands."""
    path = Path(name)
    if path.anchor or ".." in path.parts or "\0" in name:
        raise ArchiveError(f"the path '{name}' leads outside it")
    if fault := names.fault(name):
        raise ArchiveError(fault)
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


def _make_symlink(entry: Entry, root: Path) -> None:
    # The filter must see the name as Path reads it: to the filter, `a/.` would lie inside `a`.
    link = tar_filters.TarInfo(Path(entry.name).as_posix())
    link.type, link.linkname = tarfile.SYMTYPE, entry.target
    try:
        target = tar_filters.data_filter(link, str(root)).linkname
    except (tar_filters.FilterError, ValueError):
        raise ArchiveError(f"the link '{entry.name}' leads outside it") from None
    (root / entry.name).parent.mkdir(parents=True, exist_ok=True)
    (root / entry.name).symlink_to(target)


def _end_of_link(name: str, targets: Mapping[str, str]) -> str | None:
    """The path that a link leads to, through any other links. None if they go round in a circle."""
    reached: list[str] = []
    ahead, followed = name.split("/"), 0
    while ahead:
        step = ahead.pop(0)
        if step == ".." and reached:
            reached.pop()
        elif step not in ("", "."):
            target = targets.get("/".join([*reached, step]))
            if step == ".." or Path(target or "").anchor:
                raise ArchiveError(f"the link '{name}' leads outside it")
            if target is None:
                reached.append(step)
            elif (followed := followed + 1) > _MOST_LINKS:
                return None
            else:
                ahead[:0] = target.split("/")
    return "/".join(reached)


def _make_links(links: Sequence[Entry], root: Path, max_bytes: int) -> None:
    """Where there are no symbolic links, a link to a file becomes a copy of it. Other links are left out."""
    if SYSTEM.has_symbolic_links:
        for entry in links:
            _make_symlink(entry, root)
        return
    targets = {posixpath.normpath(entry.name): entry.target for entry in links}
    for name in targets:
        end = _end_of_link(name, targets)
        original = _path_in(root, end or ".", SYSTEM.target.file_names())
        if os.path.lexists(root / name):
            raise ArchiveError("two of its entries conflict")
        if original.is_file():
            if (max_bytes := max_bytes - original.stat().st_size) < 0:
                raise ArchiveError("it holds more bytes than it may")
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(original, root / name)


def extract(
    entries: Iterable[Entry],
    root: Path,
    *,
    max_bytes: int = MAX_BYTES,
    max_entries: int = MAX_ENTRIES,
    links: bool = False,
) -> None:
    """Unpack into the empty directory `root`, which the caller discards if this raises."""
    symlinks, names, root = [], SYSTEM.target.file_names(), SYSTEM.long_path(root, _LONGEST_NAME)
    try:
        for count, entry in enumerate(entries, 1):
            check_stopped()
            path = _path_in(root, entry.name, names)
            is_copy = entry.kind == "hardlink" and links
            max_bytes -= _path_in(root, entry.target, names).stat().st_size if is_copy else entry.size
            if count > max_entries or max_bytes < 0 or entry.size < 0:
                raise ArchiveError(f"it holds more {'entries' if count > max_entries else 'bytes'} than it may")
            if (entry.content or is_copy) and path.is_dir():  # not every system reports this as a conflict
                raise ArchiveError("two of its entries conflict")
            if entry.content:
                _write(entry, entry.content, path)
            elif entry.kind == "directory":
                path.mkdir(parents=True, exist_ok=True)
            elif entry.kind == "symlink" and links:
                symlinks.append(entry)
            elif is_copy:
                shutil.copy2(root / entry.target, path)
            else:
                raise ArchiveError(f"'{entry.name}' is a link or a device")
        # Links come last, so that no file is ever written through one.
        _make_links(symlinks, root, max_bytes)
    except OSError as error:
        if error.errno in _CONFLICTS or isinstance(error, shutil.SameFileError):
            raise ArchiveError("two of its entries conflict") from None
        raise


def file_member(location: Path, name: str) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    status = location.stat()
    member.size, member.mode = status.st_size, 0o755 if status.st_mode & stat.S_IXUSR else 0o644
    return member


def write_members(members: Iterable[tuple[tarfile.TarInfo, Path | None]], stream: IO[bytes]) -> None:
    """Each member comes with the file that holds its content, if it has any."""
    with tarfile.open(fileobj=stream, mode="w|", format=tarfile.PAX_FORMAT, bufsize=1 << 16) as archive:
        for member, location in members:
            with location.open("rb") if location else nullcontext() as content:
                archive.addfile(member, content)


def write_tar(files: Iterable[tuple[Path, str]], stream: IO[bytes]) -> None:
    """The same files give the same bytes: times, owners and the order on disk are left out."""
    by_name = sorted(files, key=lambda pair: pair[1])
    write_members(((file_member(location, name), location) for location, name in by_name), stream)
