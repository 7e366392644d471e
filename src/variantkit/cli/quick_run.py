"""`variantkit run` in the ordinary case, which needs neither the parser nor any model and so imports almost nothing."""

import os
import signal

from variantkit.cli.run_words import RunWords
from variantkit.launcher import intact_engines, launchers_named
from variantkit.system.quick_start import usual_home

_OWN_PROGRAMS = "variantkit-"


def become(launcher: str, words: list[str]) -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(launcher, [launcher, *words])  # noqa: S606


def start_if_ordinary(words: list[str]) -> None:
    """Returns if anything is unusual or fails. The full command then does the work, or explains."""
    home, given = usual_home(), RunWords.read(words[1:])
    if not home or not words or words[0].startswith(("-", _OWN_PROGRAMS)) or given.models or given.lacks_model:
        return
    try:
        launchers = launchers_named(words[0], home, intact_engines(home) or [])
        if len(launchers) == 1:
            become(launchers.popitem()[1], given.passed_on)
    except OSError:
        return
