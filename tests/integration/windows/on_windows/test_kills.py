"""A kill at any step leaves a whole install.

Windows has no fork, so one upgrade serves for all its steps: before each change, the home is copied as a kill would
leave it. One process is also really killed, for what a copy cannot show.
"""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.engines import VERSION
from support.strict_windows import strict_rules
from support.tools import run

from variantkit import api
from variantkit.home.home import Home
from variantkit.home.store import damaged
from variantkit.manage import cleanup
from variantkit.reporter import SILENT
from variantkit.system import windows_files
from variantkit.system.machine import SYSTEM

OLD, NEW = f"{VERSION}-1", f"{VERSION}-2"
_SMALL = 1 << 14


def _link_or_copy(source, target):
    """Only small files are written in place."""
    return os.link(source, target) if Path(source).stat().st_size > _SMALL else shutil.copy2(source, target)


def states_during(change, home, **rules):
    """Copies of the home. Steps outside engines/, or within one folder of an install, count once."""
    copies, seen, guard = [], set(), threading.Lock()

    def copy(changed):
        with guard:
            if len(copies) > 1 and not SYSTEM.plain_path(changed).is_relative_to(home / "engines"):
                return
            folder = home / "engines/whisper"
            outline = (
                *(path.name for pattern in ("*", "bin/*") for path in folder.glob(pattern)),
                *(path.relative_to(folder) for path in folder.glob("installs/*/*")),
                (folder / "current").is_file() and (folder / "current").read_bytes(),
                any(home.glob("tmp/*")),
            )
            if outline not in seen:
                seen.add(outline)
                unlocked = shutil.ignore_patterns("lock")
                place = home.with_name(f"killed-{len(copies)}")
                copies.append(Home(shutil.copytree(home, place, copy_function=_link_or_copy, ignore=unlocked)))
                (place / "lock").touch()

    with strict_rules(home, before_change=copy, **rules):
        change()
    copy(home / "engines")
    return copies


def started_release(home):
    """After checking that the next command clears up, and changes nothing else."""
    record = home.live("whisper")
    log = run(home.launcher("whisper"), "--help").stderr
    assert f"\\installs\\{record.id}\\lib\\whisper-cli.exe" in log
    assert "variantkit: " not in log
    with home.changing(SILENT):
        pass
    assert home.live("whisper") == record
    assert not damaged(home.directory("whisper", record.id), record.files)
    assert not [*home.temporary.glob("*"), *home.root.rglob("pending"), *home.root.rglob("*.tmp")]
    assert len(list(home.root.glob("engines/whisper/installs/*"))) == (2 if record.previous else 1)
    return record.engine.release


@pytest.mark.parametrize("folders_are_in_use", [False, True])
def test_a_kill_during_an_upgrade_leaves_the_old_install_or_the_new(installed, monkeypatch, folders_are_in_use):
    monkeypatch.setattr(windows_files, "FOLDER_PATIENCE_SECONDS", 0.1)
    homes = states_during(lambda: api.upgrade("whisper"), installed, folders_are_in_use=folders_are_in_use)
    releases = list(map(started_release, homes))
    assert releases == sorted(releases)
    assert releases.count(OLD) >= 4
    assert releases.count(NEW) >= 2


def test_gc_finishes_a_removal_that_was_killed(installed):
    homes = states_during(lambda: api.remove("whisper"), installed)
    assert len(homes) > 10
    for home in homes:
        if home.engines():
            assert not damaged(home.directory("whisper", f"1-{VERSION}-1"), home.live("whisper").files)
            cleanup.remove("whisper", home, SILENT)
        cleanup.collect_garbage(home, SILENT, whole_cache=False)
        assert [path.name for path in home.root.rglob("*") if path.is_file()] == ["lock"]


def test_a_killed_command_holds_no_lock(installed):
    with subprocess.Popen([sys.executable, "-m", "variantkit", "upgrade"], stderr=subprocess.PIPE) as upgrading:
        assert any(b"Testing" in line for line in upgrading.stderr)
        upgrading.kill()
    assert api.upgrade("whisper").changed
    assert started_release(Home(installed)) == NEW
