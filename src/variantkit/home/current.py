"""`current`, which points to an engine's live install, and `run.sh` and `bin`, which lead through it.

Replacing `current` is one rename, so a switch between installs is all or nothing.
"""

import os
from itertools import count
from pathlib import Path

from variantkit.home.ownership import RECORD, delete_files, entries, files_of_install, is_launcher
from variantkit.model.install.record import InstallRecord
from variantkit.reporter import Reporter
from variantkit.system.files import file_digest, flush, switch_link
from variantkit.system.machine import SYSTEM

CURRENT = "current"
NAMES = ("run.sh", "bin", CURRENT)
"""In the order in which they are made and removed."""


def is_own(path: Path) -> bool:
    if (link := SYSTEM.read_link(path)) is None:
        return False
    target = Path(link)
    return target.parent == Path("installs") if path.name == CURRENT else target == Path(CURRENT, path.name)


def _delete_copy(path: Path, live: InstallRecord | None) -> int:
    """A copy of the home that followed links has files where the links were."""
    if path.is_symlink():
        return 0
    if path.name == CURRENT and (path / RECORD).is_file():
        return delete_files(path, files_of_install(path, live))
    # By their bytes: `sed -i` on a link also leaves a file there, with the user's changes in it.
    written = {path.parent / file.path: file.digest for file in (live.generated if live else ())}
    copies = filter(is_launcher, (path, *entries(path)))
    launchers = [each for each in copies if written.get(each) == file_digest(each)]
    return delete_files(path, launchers) if launchers else 0


def _move_aside(path: Path, reporter: Reporter) -> None:
    names = (path.with_name(f"{path.name}.kept-{number}") for number in count(1))
    free = next(name for name in names if not os.path.lexists(name))
    path.rename(free)
    reporter.warn(f"{path} was not variantkit's, so it is now {free}.")


def point_to(directory: Path, install: str, live: InstallRecord | None, reporter: Reporter) -> None:
    for path in (directory / name for name in NAMES):
        if not is_own(path):
            _delete_copy(path, live)
            if os.path.lexists(path):
                _move_aside(path, reporter)
        switch_link(path, f"installs/{install}" if path.name == CURRENT else f"{CURRENT}/{path.name}")
    flush(directory)


def remove(directory: Path, live: InstallRecord | None) -> int:
    freed = 0
    for path in (directory / name for name in NAMES):
        if is_own(path):
            path.unlink()
        else:
            freed += _delete_copy(path, live)
    return freed
