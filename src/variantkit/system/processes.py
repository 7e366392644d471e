"""Runs other programs and reports how they ended."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from variantkit.system.machine import SYSTEM
from variantkit.system.stopping import check_stopped, interrupted_by, stop_signals

Command = Sequence[str | Path]
_NOT_FOUND = 127
_GRACE_SECONDS = 2
_EXCERPT_LINES, _EXCERPT_COLUMNS = 15, 300


@dataclass(frozen=True)
class Outcome:
    status: int | None
    """None if it ran out of time. `has_crashed` says whether it stands for a signal or an exception."""
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def has_crashed(self) -> bool:
        return self.status is not None and SYSTEM.crash_name(self.status) is not None

    @property
    def ending(self) -> str:
        if self.status is None:
            return "timed out"
        if crash := SYSTEM.crash_name(self.status):
            return f"died of {crash}"
        return f"exited with status {self.status}"

    @property
    def last_error_line(self) -> str:
        lines = self.stderr.strip().splitlines()
        return lines[-1].strip()[:400] if lines else ""

    def __str__(self) -> str:
        return f"{self.ending} ({self.last_error_line})" if self.last_error_line else self.ending


def _for_child(env: Mapping[str, str] | None) -> dict[str, str]:
    """No child needs the registry's password, and a child may be a program from another registry."""
    given = dict(os.environ if env is None else env)
    # PyInstaller points it at a frozen application's own libraries, which would break a compiler or a GPU's driver.
    if (bundled := getattr(sys, "_MEIPASS", None)) and "LD_LIBRARY_PATH" in given:
        given["LD_LIBRARY_PATH"] = ":".join(each for each in given["LD_LIBRARY_PATH"].split(":") if each != bundled)
    return {name: value for name, value in given.items() if name != "VARIANTKIT_PASSWORD"}


def _text(output: bytes) -> str:
    return output.decode(errors="replace").replace(os.linesep, "\n")


def _end_tree(child: subprocess.Popen[Any]) -> None:
    """It asks before it kills. ninja keeps each compiler in a tree of its own, and needs the time to end them."""
    SYSTEM.end_tree(child, _GRACE_SECONDS)


@contextmanager
def started(
    command: Command,
    env: Mapping[str, str] | None = None,
    **options: Any,  # noqa: ANN401 - those of Popen
) -> Iterator[subprocess.Popen[str]]:
    """Starts a program whose output is read as it comes. If the work is stopped, it and its descendants are ended."""
    check_stopped()
    # If nothing can stop the work, the child stays with the terminal, where Ctrl-C and Ctrl-Z reach it.
    as_tree = bool(stop_signals())
    with SYSTEM.start([*command], as_tree=as_tree, env=_for_child(env), **options) as child:
        try:
            with interrupted_by(lambda: _end_tree(child)):
                yield child
        except BaseException:
            if as_tree:
                _end_tree(child)
            else:
                child.terminate()
            raise


def run(
    command: Command,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: str = "",
    timeout: float | None = None,
) -> Outcome:
    """Runs a program to its end. A failure, even a missing program, is returned as an outcome and never raised."""
    check_stopped()
    pipe = subprocess.PIPE
    # A child that may be cut short is started as a tree, so that its descendants can be killed too.
    as_tree = timeout is not None or bool(stop_signals())
    try:
        child = SYSTEM.start(
            [*command],
            as_tree=as_tree,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=_for_child(env),
            cwd=cwd,
        )
    except OSError as error:
        return Outcome(_NOT_FOUND, "", f"cannot run {command[0]}: {error.strerror}")
    stdout = stderr = b""
    try:
        with interrupted_by(lambda: _end_tree(child)):
            stdout, stderr = child.communicate(stdin.encode(), timeout)
        status: int | None = child.returncode
    except BaseException as stop:
        if as_tree:
            SYSTEM.kill_tree(child)
        else:
            child.kill()
        # A process stuck in a driver cannot be killed, so the wait is bounded too.
        with suppress(subprocess.TimeoutExpired):
            stdout, stderr = child.communicate(timeout=_GRACE_SECONDS)
        if not isinstance(stop, subprocess.TimeoutExpired):
            raise
        status = None
    return Outcome(status, _text(stdout), _text(stderr))


def error_excerpt(lines: Sequence[str], errors: Sequence[re.Pattern[str]]) -> str:
    """The part of a failed command's output that says why. It starts at a match of `errors`, or else is the end."""
    starts = (
        place for pattern in errors for place, line in enumerate(lines) if pattern.search(line[:_EXCERPT_COLUMNS])
    )
    shown = lines[next(starts, -_EXCERPT_LINES) :][:_EXCERPT_LINES]
    return "\n".join(f"  {line[:_EXCERPT_COLUMNS].rstrip()}" for line in shown)
