"""The rules that Windows has and Wine lacks, and a virus scanner, applied to this process by an audit hook."""

import errno
import os
import sys
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

ACCESS_DENIED, PATH_NOT_FOUND, SHARING_VIOLATION, NO_PRIVILEGE = 5, 3, 32, 1314
LONGEST_PATH = 259
CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link")
_active = []


def _error(number, windows_number, path):
    error = OSError(number, os.strerror(number), path)
    error.winerror = windows_number
    return error


@dataclass
class Rules:
    root: Path
    """They hold under this folder."""
    running: set = field(default_factory=set)
    """The files of running programs, by `st_ino`. No hard link to one can be deleted or replaced."""
    has_scanner: bool = False
    """The first try to rename or delete each path then meets a sharing violation."""
    folders_are_in_use: bool = False
    """A folder with a DLL in it then cannot be renamed."""
    before_change: Callable = lambda _path: None
    refusals: int = 0
    _scanned: set = field(default_factory=set)

    def _refuse(self, windows_number, path):
        self.refusals += 1
        raise _error(errno.EACCES, windows_number, path)

    def check(self, event, paths):
        for path in paths:
            if len(path) > LONGEST_PATH and not path.startswith("\\\\?\\"):
                raise _error(errno.ENOENT, PATH_NOT_FOUND, path)
        first, last = Path(paths[0]), Path(paths[-1])
        if event == "os.symlink":
            raise _error(errno.EINVAL, NO_PRIVILEGE, paths[0])
        if event in ("os.rename", "os.remove", "os.rmdir") and self.has_scanner and (event, first) not in self._scanned:
            self._scanned.add((event, first))
            self._refuse(SHARING_VIOLATION, paths[0])
        if event in ("os.rename", "os.remove", "write") and last.is_file() and last.stat().st_ino in self.running:
            self._refuse(ACCESS_DENIED, paths[-1])
        if event == "os.rename" and self.folders_are_in_use and first.is_dir() and any(first.rglob("*.dll")):
            self._refuse(ACCESS_DENIED, paths[0])
        if event in (*CHANGES, "write"):
            self.before_change(last)


def _hook(event, arguments):
    if not _active or event not in (*CHANGES, "os.symlink", "open", "os.listdir", "os.scandir", "os.utime"):
        return
    rules = _active[0]
    paths = [os.fsdecode(each) for each in arguments[: 1 if event == "open" else 2] if isinstance(each, str | Path)]
    if any(str(rules.root) in path for path in paths):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        # The check's own file operations are exempt, also those that `before_change` makes.
        if not getattr(_inside, "check", False):
            _inside.check = True
            try:
                rules.check("write" if is_write else event, paths)
            finally:
                _inside.check = False


_inside = threading.local()
sys.addaudithook(_hook)


@contextmanager
def strict_rules(root, **settings):
    _active.append(Rules(root, **settings))
    try:
        yield _active[-1]
    finally:
        _active.pop()
