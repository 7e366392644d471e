"""Whether an engine is running from an install."""

import fcntl
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from variantkit.install.launcher import CONF


def _running_programs() -> Iterator[Path]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            yield (process / "exe").readlink()


def is_running(directory: Path) -> bool:
    """The loader holds a shared lock on its conf file for as long as the engine runs."""
    try:
        with (directory / CONF).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    # Binaries from `pack` have no such loader.
    return any(program.is_relative_to(directory.resolve()) for program in _running_programs())
