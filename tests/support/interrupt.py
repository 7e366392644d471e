"""Interrupts a command at each of its changes to the disk in turn, and checks the home after each.

Usage: interrupt.py kill|full TEMPLATE_HOME REF. Prints the release that run.sh started after each interruption.
"""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from variantkit import api
from variantkit.home.home import Home
from variantkit.home.store import damaged
from variantkit.reporter import SILENT

CHANGES = {"os.rename", "os.link", "os.symlink", "os.mkdir", "os.remove", "os.rmdir", "open"}
NEED_SPACE = CHANGES - {"os.remove", "os.rmdir"}
FINISHED, CLEAR_ERROR = 0, 1


def install_until(step, how, root, reference):
    changes = itertools.count()
    seen = set()

    def hook(event, arguments):
        if event not in (CHANGES if how == "kill" else NEED_SPACE) or not str(arguments[0]).startswith(
            (str(root), "installs/", "current/")
        ):
            return
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        # The same change to a sibling file in a staging directory is the same step.
        kind = (event, str(Path(arguments[1] if event == "os.link" else arguments[0]).parent))
        if kind in seen and "/.scratch." in kind[1]:
            return
        seen.add(kind)
        if next(changes) >= step:
            if how == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sys.addaudithook(hook)
    try:
        api.install("whisper", source=reference, home=root)
    except api.VariantkitError as error:
        return CLEAR_ERROR if "space" in error.message else 2
    return FINISHED


def started_release(home):
    log = subprocess.run([home.launcher("whisper"), "--help"], capture_output=True, text=True, check=True).stderr
    record = home.live("whisper")
    assert f"/installs/{record.id}/lib/libggml-cpu" in log
    assert not damaged(home.directory("whisper", record.id), record.files)
    return record.engine.release


def main(how, template, reference):
    home = Home(Path(template).with_name("interrupted"))
    for step in itertools.count():
        shutil.rmtree(home.root, ignore_errors=True)
        shutil.copytree(template, home.root, symlinks=True, copy_function=os.link)
        if (child := os.fork()) == 0:
            status = 3
            try:
                status = install_until(step, how, home.root, reference)
            finally:
                os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (FINISHED, -signal.SIGKILL if how == "kill" else CLEAR_ERROR), (step, status)
        release = started_release(home)
        with home.changing(SILENT):
            pass
        assert started_release(home) == release
        assert not [*home.temporary.glob("*"), *home.root.rglob("pending"), *home.root.rglob("*.tmp")]
        assert len(home.installs("whisper")) == (2 if home.live("whisper").previous else 1)
        print(release, flush=True)
        if status == FINISHED:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
