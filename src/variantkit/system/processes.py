"""Runs other programs and reports how they ended."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from variantkit.system.stopping import check_stopped, interrupted_by, stop_signals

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


def _without_password(env: Mapping[str, str] | None) -> dict[str, str]:
    """No child logs in to a registry, and some are programs that another registry supplied."""
    given = os.environ if env is None else env
    return {name: value for name, value in given.items() if name != "VARIANTKIT_PASSWORD"}


def _end_group(child: subprocess.Popen[Any]) -> None:
    """Asks first: ninja keeps each compiler in a group of its own, and ends them only if it has the chance."""
    deadline = time.monotonic() + _GRACE_SECONDS
    with suppress(ProcessLookupError, PermissionError):  # macOS answers the second for a group of zombies
        os.killpg(child.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            child.poll()
            os.killpg(child.pid, 0)
            time.sleep(_GRACE_SECONDS / 100)
        os.killpg(child.pid, signal.SIGKILL)


@contextmanager
def started(
    command: Command,
    env: Mapping[str, str] | None = None,
    **options: Any,  # noqa: ANN401 - those of Popen
) -> Iterator[subprocess.Popen[str]]:
    """A program whose text is read as it comes. It ends, with all that it started, if the work is stopped."""
    check_stopped()
    # Otherwise it stays in the terminal's group, where Ctrl-C and Ctrl-Z reach it.
    has_group = bool(stop_signals())
    with subprocess.Popen(command, env=_without_password(env), start_new_session=has_group, **options) as child:
        try:
            with interrupted_by(lambda: _end_group(child)):
                yield child
        except BaseException:
            if has_group:
                _end_group(child)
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
    """Never raises for the child's sake: a missing program is an outcome too."""
    check_stopped()
    pipe = subprocess.PIPE
    # A child that may be cut short gets a process group, so that all of it can be killed.
    has_group = timeout is not None or bool(stop_signals())
    try:
        child = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=_without_password(env),
            cwd=cwd,
            start_new_session=has_group,
        )
    except OSError as error:
        return Outcome(_NOT_FOUND, "", f"cannot run {command[0]}: {error.strerror}")
    stdout = stderr = b""
    try:
        with interrupted_by(lambda: _end_group(child)):
            stdout, stderr = child.communicate(stdin.encode(), timeout)
        status: int | None = child.returncode
    except BaseException as stop:
        with suppress(ProcessLookupError, PermissionError):
            (os.killpg if has_group else os.kill)(child.pid, signal.SIGKILL)
        # A process stuck in a driver cannot be killed, so the wait is bounded too.
        with suppress(subprocess.TimeoutExpired):
            stdout, stderr = child.communicate(timeout=_GRACE_SECONDS)
        if not isinstance(stop, subprocess.TimeoutExpired):
            raise
        status = None
    return Outcome(status, stdout.decode(errors="replace"), stderr.decode(errors="replace"))
