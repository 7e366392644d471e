"""Whether an engine is running from an install."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from variantkit.launcher.script import CONF


def _is_locked(directory: Path) -> bool:
    """The loader holds a shared lock on its conf file for as long as the engine runs."""
    try:
        with (directory / CONF).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


def _is_mapped(directory: Path) -> bool:
    """Under an emulator or in an embedding program, the process's executable is another, but it maps these files."""
    prefix = b" %s/" % os.fsencode(directory.resolve()).replace(b"\n", rb"\012")
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if prefix in (process / "maps").read_bytes():
                return True
    return False


def is_running(directory: Path) -> bool:
    """A package's helper programs have no loader, nor has a packed engine that an earlier variantkit installed."""
    return _is_locked(directory) or _is_mapped(directory)
