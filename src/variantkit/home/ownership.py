"""Decides what may be deleted: only files that variantkit made, and no install that is running."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from variantkit.archives.extraction import EPOCH
from variantkit.launcher import RECORD
from variantkit.launcher.files import LAUNCHER_SETTINGS, SETTINGS_FILES
from variantkit.launcher.script import CONF, MARK
from variantkit.model.install.record import InstallRecord
from variantkit.system.files import delete_file, is_locked
from variantkit.system.machine import SYSTEM

PENDING = "pending"
"""Marks an install that has not yet been live."""
_OWN_FOLDERS = ("bin", "include", "lib", "licenses", "share")
_SCRIPT_START_BYTES, _LARGEST_LAUNCHER = 200, 1 << 20


def entries(directory: Path) -> list[Path]:
    """Empty if it is not a directory."""
    return sorted(directory.iterdir()) if directory.is_dir() else []


def _regular_files(root: Path) -> Iterator[Path]:
    for directory, _, names in os.walk(root):
        paths = (Path(directory, name) for name in names)
        yield from (path for path in paths if path.is_file() and not path.is_symlink())


def _was_unpacked(path: Path) -> bool:
    """The extractor gives every file one fixed time, which identifies it where no record does."""
    return path.stat().st_mtime == EPOCH


def is_launcher(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_SCRIPT_START_BYTES)
        if start.startswith(b"MZ"):  # a program for Windows
            return LAUNCHER_SETTINGS.encode("utf-16-le") in file.read(_LARGEST_LAUNCHER)
        return MARK.encode() in start


def _is_own_launcher(path: Path, install: Path) -> bool:
    """A user's copy of one has the mark too, but is not named for the program that it starts."""
    if path.parent == install / "bin" and is_launcher(path):
        return bool(re.search(rb"lib/%b['\" ]" % re.escape(os.fsencode(path.name)), path.read_bytes()))
    return path == install / SYSTEM.target.launcher and is_launcher(path)


def files_of_layer(directory: Path, listed: Collection[str] | None) -> list[Path]:
    """`listed` is what a record says that the layer holds, if any record does."""
    files = _regular_files(directory)
    if listed is None:
        return [path for path in files if _was_unpacked(path)]
    return [path for path in files if path.relative_to(directory).as_posix() in listed]


def files_of_install(directory: Path, record: InstallRecord | None) -> list[Path]:
    """In the order in which to delete them: what identifies the install goes last."""
    files = list(_regular_files(directory))
    markers = [directory / name for name in (*SETTINGS_FILES, RECORD, PENDING)]
    if record:
        listed = {directory / file.path for file in record.files}
        own = [path for path in files if path in listed]
    else:
        own = [path for path in files if _was_unpacked(path) or _is_own_launcher(path, directory)]
    return [path for path in own if path not in markers] + [path for path in markers if path in files]


def remove_if_empty(*directories: Path) -> None:
    for directory in directories:
        SYSTEM.delete_if_empty(directory)


def trash_of(engine_directory: Path) -> Path:
    """The home's directory for temporary files, where a file waits that is deleted while a program runs from it."""
    return engine_directory.parents[1] / "tmp"


def delete_files(root: Path, files: Iterable[Path], trash: Path) -> int:
    """Returns the bytes freed. It creates nothing, so it works on a full disk."""
    freed = 0
    for path in files:
        status = path.stat()
        delete_file(path, trash)
        freed += status.st_size if status.st_nlink == 1 else 0
    for folder in (root / name for name in _OWN_FOLDERS if not (root / name).is_symlink()):
        remove_if_empty(*(Path(directory) for directory, _, _ in os.walk(folder, topdown=False)))
    remove_if_empty(root)
    return freed


def is_running(directory: Path) -> bool:
    """The loader locks its conf file while the engine runs, but some packed programs have no loader."""
    return is_locked(directory / CONF) or SYSTEM.is_running_from(directory)
