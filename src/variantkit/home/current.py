"""`current`, which points to an engine's live install, and the launchers beside it, which lead through it.

Replacing `current` is one rename, so a switch between installs is all or nothing.
"""

import os
from itertools import count
from pathlib import Path

from variantkit.home.ownership import (
    delete_files,
    entries,
    files_of_install,
    is_launcher,
    remove_if_empty,
    trash_of,
)
from variantkit.launcher import RECORD
from variantkit.model.install.record import InstallRecord
from variantkit.reporter import Reporter
from variantkit.system.files import delete_file, file_digest, flush, move, remove_temporaries, switch_link, through_link
from variantkit.system.machine import SYSTEM

CURRENT = "current"
NAMES = (SYSTEM.target.launcher, "bin", CURRENT)
"""In the order in which they are made and removed."""


def is_own(path: Path) -> bool:
    if (link := SYSTEM.read_link(path)) is None:
        return False
    target = Path(link)
    if path.name == CURRENT:
        return target.parent == Path("installs")
    return target in (Path(CURRENT, path.name), Path("..", CURRENT, "bin", path.name))


def _links_for(install: InstallRecord | None) -> list[str]:
    """Where no path can lead through a link, `bin` is a folder with a link for each program."""
    if SYSTEM.has_symbolic_links:
        return list(NAMES)
    programs = (file.path for file in (install.generated if install else ()) if file.path.startswith("bin/"))
    return [SYSTEM.target.launcher, *programs, CURRENT]


def _program_links(directory: Path) -> list[Path]:
    return [] if SYSTEM.has_symbolic_links else list(filter(is_own, entries(directory / "bin")))


def reached_root(directory: Path, launcher: str) -> Path:
    """The directory in which to find the file that starts when one starts `directory / launcher`."""
    is_followed_by_us = not SYSTEM.has_symbolic_links and is_own(directory / launcher)
    return through_link(directory / CURRENT) if is_followed_by_us else directory


def _delete_copy(path: Path, live: InstallRecord | None, trash: Path) -> int:
    """A copy of the home that followed links has files where the links were."""
    if path.is_symlink():
        return 0
    if path.name == CURRENT and (path / RECORD).is_file():
        return delete_files(path, files_of_install(path, live), trash)
    # By their bytes: `sed -i` on a link also leaves a file there, with the user's changes in it.
    written = {path.parent / file.path: file.digest for file in (live.generated if live else ())}
    copies = filter(is_launcher, (path, *entries(path)))
    launchers = [each for each in copies if written.get(each) == file_digest(each)]
    return delete_files(path, launchers, trash) if launchers else 0


def _move_aside(path: Path, reporter: Reporter) -> None:
    names = (path.with_name(f"{path.name}.kept-{number}") for number in count(1))
    free = next(name for name in names if not os.path.lexists(name))
    move(path, free)
    reporter.warn(f"{path} was not variantkit's, so it is now {free}.")


def point_to(install: Path, record: InstallRecord | None, live: InstallRecord | None, reporter: Reporter) -> None:
    """`record` is that of `install`, and `live` that of the install which it replaces."""
    directory, names = install.parents[1], _links_for(record)
    for name in names:
        path = directory / name
        if path.parent.is_file():
            _move_aside(path.parent, reporter)
        if not is_own(path):
            _delete_copy(path, live, trash_of(directory))
            if os.path.lexists(path):
                _move_aside(path, reporter)
        if name == CURRENT:
            switch_link(path, f"installs/{install.name}")
        elif not os.path.lexists(path):  # one that is there is right for every install, and may be running
            switch_link(path, "../" * name.count("/") + f"{CURRENT}/{name}", install / SYSTEM.target.launcher)
    flush(directory)
    for path in set(_program_links(directory)) - {directory / name for name in names}:
        delete_file(path, trash_of(directory))


def remove_leftovers(directory: Path) -> None:
    """Those of a switch that was killed."""
    remove_temporaries(directory)
    remove_temporaries(directory / "bin")


def remove(directory: Path, live: InstallRecord | None) -> int:
    freed = 0
    for path in (*_program_links(directory), *(directory / name for name in NAMES)):
        if is_own(path):
            delete_file(path, trash_of(directory))
        else:
            freed += _delete_copy(path, live, trash_of(directory))
    if not SYSTEM.has_symbolic_links:
        remove_if_empty(directory / "bin")
    return freed
