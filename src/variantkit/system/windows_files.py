"""Windows' rules for files, as far as Python's own functions serve. So this also loads, and is tested, elsewhere.

A virus scanner or a search indexer may hold any file for a moment, and it then cannot be renamed or deleted.
A program that is running can be renamed, but not deleted or replaced. That is also true of each hard link to it.
"""

import errno
import os
import shutil
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from variantkit.model.target import WINDOWS
from variantkit.system.interface import System
from variantkit.system.link_files import link_bytes, link_target
from variantkit.system.long_paths import with_prefix, without_prefix

ResultT = TypeVar("ResultT")

FILE_PATIENCE_SECONDS = 10.0
FOLDER_PATIENCE_SECONDS = 2.0
"""Shorter, because every caller can go on without it."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.005, 0.25
_SHARING_VIOLATION = 32


def patiently(action: Callable[[], ResultT], seconds: float | None = None) -> ResultT:
    """Windows reports a file that is in use as it does one that is forbidden, so both are tried again."""
    deadline, pause = time.monotonic() + (seconds or FILE_PATIENCE_SECONDS), _FIRST_PAUSE_SECONDS
    while True:
        try:
            return action()
        except PermissionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _unlink(path: Path) -> None:
    try:
        path.unlink()
    except PermissionError:
        if path.stat().st_mode & stat.S_IWRITE:
            raise
        path.chmod(stat.S_IWRITE)  # Windows does not delete a read-only file
        path.unlink()


def _delete_unless_running(path: Path) -> None:
    """A program that is running denies access. A file that is only open is a sharing violation, and is waited for."""
    try:
        _unlink(path)
    except PermissionError as error:
        if getattr(error, "winerror", None) == _SHARING_VIOLATION:
            raise


class WindowsFiles(System):
    target = WINDOWS
    has_symbolic_links = False

    def flush(self, path: Path) -> None:
        # A folder cannot be flushed. A file with another name was flushed when it was written, and may be running.
        if path.is_dir() or path.stat().st_nlink > 1:
            return
        with patiently(lambda: path.open("r+b")) as file:
            os.fsync(file.fileno())

    def replace(self, source: Path, target: Path) -> None:
        patiently(lambda: source.replace(target), FOLDER_PATIENCE_SECONDS if source.is_dir() else None)

    def delete(self, path: Path, aside: Path | None) -> None:
        def attempt() -> None:
            try:
                _unlink(path)
            except PermissionError:
                if aside is None:
                    raise
                aside.parent.mkdir(exist_ok=True)
                path.rename(aside)

        patiently(attempt)

    def delete_if_empty(self, directory: Path) -> None:
        with suppress(OSError):
            if not any(directory.iterdir()):  # `rmdir` would delete a junction whatever it leads to
                patiently(directory.rmdir, FOLDER_PATIENCE_SECONDS)

    def delete_if_possible(self, path: Path) -> None:
        def try_again(_function: object, name: str | Path, _error: object = None) -> None:
            left = Path(name)
            if left.is_dir():
                self.delete_if_empty(left)
            else:
                with suppress(OSError):
                    patiently(lambda: _delete_unless_running(left), FOLDER_PATIENCE_SECONDS)

        if path.is_dir():
            shutil.rmtree(path, onerror=try_again)
        else:
            try_again(None, path)

    def make_link(self, link: Path, target: str, launcher: Path | None = None) -> None:
        if os.path.lexists(link):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(link))
        content = link_bytes(target, patiently(launcher.read_bytes) if launcher else b"")
        # Written under another name, so that a kill leaves no half of a link.
        unfinished = link.with_name(f".link.variantkit.{os.urandom(6).hex()}.tmp")
        try:
            unfinished.write_bytes(content)
            self.flush(unfinished)
            patiently(lambda: unfinished.rename(link))
        finally:
            self.delete_if_possible(unfinished)

    def read_link(self, path: Path) -> str | None:
        return patiently(lambda: link_target(str(path)))

    def allows_executing(self, directory: Path) -> bool:  # noqa: ARG002
        return True

    def is_executable(self, path: Path) -> bool:  # noqa: ARG002
        return True

    def long_path(self, path: Path, room: int = 0) -> Path:
        return Path(with_prefix(str(path), room))

    def plain_path(self, path: Path) -> Path:
        return Path(with_prefix(without_prefix(str(path))))
