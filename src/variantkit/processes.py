"""Runs other programs and reports how they ended."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]
_NOT_FOUND = 127
_GRACE_SECONDS = 2


@dataclass(frozen=True)
class Outcome:
    status: int | None
    """None if it ran out of time; negative for a signal."""
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def ending(self) -> str:
        if self.status is None:
            return "timed out"
        if -self.status in set(signal.Signals):
            return f"died of {signal.Signals(-self.status).name}"
        return f"exited with status {self.status}"

    @property
    def last_error_line(self) -> str:
        lines = self.stderr.strip().splitlines()
        return lines[-1].strip()[:400] if lines else ""

    def __str__(self) -> str:
        return f"{self.ending} ({self.last_error_line})" if self.last_error_line else self.ending


def run(
    command: Command,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: str = "",
    timeout: float | None = None,
) -> Outcome:
    """Never raises for the child's sake: a missing program is an outcome too."""
    pipe = subprocess.PIPE
    try:
        # A timed child gets a process group, so that all of it can be killed.
        child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=cwd, start_new_session=timeout is not None
        )
    except OSError as error:
        return Outcome(_NOT_FOUND, "", f"cannot run {command[0]}: {error.strerror}")
    stdout = stderr = b""
    try:
        stdout, stderr = child.communicate(stdin.encode(), timeout)
        status: int | None = child.returncode
    except BaseException as stop:
        with suppress(ProcessLookupError):
            (os.kill if timeout is None else os.killpg)(child.pid, signal.SIGKILL)
        # A process stuck in a driver cannot be killed, so the wait is bounded too.
        with suppress(subprocess.TimeoutExpired):
            stdout, stderr = child.communicate(timeout=_GRACE_SECONDS)
        if not isinstance(stop, subprocess.TimeoutExpired):
            raise
        status = None
    return Outcome(status, stdout.decode(errors="replace"), stderr.decode(errors="replace"))
