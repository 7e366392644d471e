"""Durable writes, links, digests and locks."""

import errno
import hashlib
import os
import re
import shutil
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from variantkit.errors import InputError, VariantkitError
from variantkit.reporter import SILENT, Reporter
from variantkit.system.machine import SYSTEM
from variantkit.system.stopping import POLL_SECONDS, check_stopped, sleep

CHUNK = 1 << 20
TREE_ROOM = 180
"""How many characters variantkit may add to the path of a directory that it fills."""
# A leftover on disk may lack `.variantkit` in its name. It then counts only under a name that variantkit writes.
_UNMARKED = r"scratch|deleted|[0-9a-f]{64}|oci-layout|(?:index|export|seen|linked)\.json|run\.sh|bin|current"
_TEMPORARY_NAME = re.compile(rf"\.(?:.+\.variantkit|{_UNMARKED})\.[0-9a-f]{{12}}\.tmp")
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


def user_path(name: str | Path, room: int = 0) -> Path:
    """A path as people write it in a variable or a file, where no shell has expanded `~`.

    `room` is how many characters may be added to it.
    """
    if "\0" in str(name):
        raise InputError(f"The path '{name}' has a NUL character in it.", "Correct the path.")
    try:
        return SYSTEM.long_path(Path(name).expanduser(), room)
    except RuntimeError:
        raise InputError(f"{name} starts in a home directory that is not known.", "Write the whole path.") from None


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return "sha256:" + hashlib.file_digest(stream, "sha256").hexdigest()


def flush(path: Path) -> None:
    """Make a file's bytes, or a directory's entries, survive a power cut."""
    SYSTEM.flush(path)


def _temporary_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.variantkit.{os.urandom(6).hex()}.tmp")


def is_temporary(path: Path) -> bool:
    """Whether `replacing` or `scratch_directory` gave it its name."""
    return bool(_TEMPORARY_NAME.fullmatch(path.name))


def is_locked(path: Path) -> bool:
    """Whether a process holds a lock on a file or a directory."""
    with SYSTEM.locking_existing(path, shared=False) as is_busy:
        return is_busy


def remove_temporaries(directory: Path) -> None:
    """Deletes what a killed command left. A scratch directory that another command is using is locked, and stays."""
    for path in filter(is_temporary, list(directory.glob(".*"))):
        with SYSTEM.locking_existing(path, shared=False) as is_busy:
            if not is_busy:
                SYSTEM.delete_if_possible(path)


@contextmanager
def directory_if_used(directory: Path) -> Iterator[None]:
    """Creates the directory and its parents. After the block, it removes those that it created and are still empty."""
    missing = list(takewhile(lambda path: not os.path.lexists(path), (directory, *directory.parents)))
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for path in missing:
            SYSTEM.delete_if_empty(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary_beside(path)
    try:
        yield temporary
        SYSTEM.replace(temporary, path)
    finally:
        SYSTEM.delete_if_possible(temporary)


def move(source: Path, target: Path) -> None:
    """Renames in one step, over a file if one is there."""
    SYSTEM.replace(source, target)


def move_directory(source: Path, target: Path, first: Sequence[str]) -> None:
    """Where a directory cannot be renamed while a file in it is open, its files are moved one by one.

    `target` then appears with the files named in `first`, which should mark it as unfinished.
    """
    with suppress(PermissionError):
        move(source, target)
        return
    start = _temporary_beside(source)
    start.mkdir()
    for name in first:
        move(source / name, start / name)
    move(start, target)
    for path in sorted(source.rglob("*")):
        if path.is_dir():
            (target / path.relative_to(source)).mkdir()
        else:
            move(path, target / path.relative_to(source))


def delete_file(path: Path, trash: Path | None = None) -> None:
    """The file may be missing. If a program may be running from it, give a `trash` directory on the same disk.

    On a system that cannot delete such a file, it waits there for `remove_temporaries`.
    """
    with suppress(FileNotFoundError):
        SYSTEM.delete(path, trash and _temporary_beside(trash / "deleted"))


def through_link(path: Path) -> Path:
    """A path by which the files are reached that a link to a directory leads to."""
    target = None if SYSTEM.has_symbolic_links else SYSTEM.read_link(path)
    return path.parent / target if target else path


def switch_link(link: Path, target: str, launcher: Path | None = None) -> None:
    """Points a link at `target` in one step, so that it leads to the old target or the new one at every moment."""
    with replacing(link) as temporary:
        SYSTEM.make_link(temporary, target, launcher)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)
        flush(temporary)


def rewrite_users_file(path: Path, text: str) -> None:
    """Writes as an editor would: it follows a link, and keeps the file's permissions."""
    target = Path(os.path.realpath(path))
    with replacing(target) as temporary:
        temporary.write_bytes(text.encode())
        flush(temporary)
        with suppress(FileNotFoundError):
            shutil.copymode(target, temporary)


@contextmanager
def scratch_directory(parent: Path) -> Iterator[Path]:
    """A directory on the same file system as `parent`, removed afterwards."""
    directory = _temporary_beside(parent / "scratch")
    directory.mkdir(parents=True)
    directory.chmod(0o755)
    try:
        with SYSTEM.locking_existing(directory, shared=True):
            yield directory
    finally:
        SYSTEM.delete_if_possible(directory)


class SharedLock:
    """A lock file that many may hold at once, or one alone. It is released on closing, or when the process ends."""

    def __init__(self, path: Path) -> None:
        self._path, self._descriptor = path, SYSTEM.open_lock_file(path)
        self._close = weakref.finalize(self, os.close, self._descriptor)

    def try_acquire(self, *, shared: bool) -> bool:
        return SYSTEM.try_lock(self._descriptor, shared=shared)

    def acquire(self, *, shared: bool) -> None:
        while not self.try_acquire(shared=shared):
            sleep(POLL_SECONDS)

    def release(self) -> None:
        SYSTEM.unlock(self._descriptor)

    def close(self) -> None:
        self._close()

    def is_deleted(self) -> bool:
        """Whether the file was deleted after it was opened. A lock on it then keeps no one out."""
        with suppress(FileNotFoundError, PermissionError):  # the second for a name that stays until it is closed
            return not os.path.samestat(os.fstat(self._descriptor), self._path.stat())
        return True


class BusyError(VariantkitError):
    """Another process holds a lock."""


@contextmanager
def locked(path: Path, reporter: Reporter = SILENT, *, wait: bool = True, delete: bool = False) -> Iterator[None]:
    """Holds a lock that the OS releases even if this process is killed. `delete` removes its file afterwards."""
    from filelock import FileLock, Timeout  # noqa: PLC0415 - it imports asyncio, which `detect` cannot afford

    path.parent.mkdir(parents=True, exist_ok=True)
    # A soft lock is a file that outlives a killed command, and the next one would wait for it.
    lock = FileLock(path, fallback_to_soft=False, preserve_lock_file=True)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        if not wait:
            raise BusyError(f"Another variantkit is using {path.parent}.", "Try again when it has ended.") from None
        reporter.note(f"Waiting for another variantkit that is using {path.parent}")
        while not lock.is_locked:
            check_stopped()
            with suppress(Timeout):
                lock.acquire(timeout=POLL_SECONDS)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        raise VariantkitError(
            f"{path.parent} is on a file system that does not support locks ({error.strerror}).",
            "Use a directory on a local disk, or mount that one with flock support.",
        ) from None
    try:
        yield
        # It must not be deleted under another holder. So it goes while it is held or, where an open file cannot be
        # deleted, once no one has it open.
        with suppress(PermissionError):
            if delete:
                path.unlink()
                delete = False
    finally:
        lock.release()
    if delete:
        SYSTEM.delete_if_possible(path)


def tree_size(root: Path) -> int:
    return sum(path.lstat().st_size for path in root.rglob("*") if not path.is_dir())


def _statuses(paths: Iterable[Path]) -> Iterator[os.stat_result]:
    """Of the files among the paths and under them. Another command may delete one meanwhile."""
    for path in paths:
        names = (os.path.join(folder, name) for folder, _, found in os.walk(path) for name in found)  # noqa: PTH118
        for file in names if path.is_dir() and not path.is_symlink() else [path]:
            with suppress(OSError):
                yield os.lstat(file)


def disk_bytes(paths: Iterable[Path], *, if_deleted: bool = False) -> int:
    """Hard links to one file count once. `if_deleted` leaves out a file that has a link elsewhere too."""
    links = Counter((each.st_dev, each.st_ino, each.st_size, each.st_nlink) for each in _statuses(set(paths)))
    return sum(size for (_, _, size, all_links), found in links.items() if not if_deleted or found >= all_links)


def free_bytes(directory: Path) -> int:
    """On the disk that it is on, or would be made on."""
    return shutil.disk_usage(next(place for place in (directory, *directory.parents) if place.exists())).free


def delete_tree(path: Path) -> int:
    """Deletes a file or a directory, and returns its size."""
    if path.is_symlink() or not path.is_dir():
        size = path.lstat().st_size
        delete_file(path)
        return size
    size = disk_bytes([path])
    # Renamed first where the disk has room for that, so that nothing half deleted keeps its name.
    with suppress(OSError):
        path = path.rename(_temporary_beside(path.with_name("deleted")))
    SYSTEM.delete_if_possible(path)
    return size
