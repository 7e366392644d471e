"""The engine's process, its log and its queue of calls. All of the bridge's signals and process groups are here.

The engine listens on a Unix socket that only this user can reach. LocalAI copies standard error into its own log.
"""

import os
import re
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from .arguments import Table, calls_at_once, filled
from .messages import BridgeError, HungUpError

_STDERR = 2


def relay(line: bytes) -> None:
    """Unbuffered, and harmless once LocalAI has stopped reading."""
    with suppress(OSError):
        os.write(_STDERR, line)


def say(message: str) -> None:
    relay(f"variantkit: {message}\n".encode(errors="replace"))


class Turns:
    """First come, first served, and `count` at a time. Unlike a semaphore's, a wait can be ended from outside."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._lock = threading.Lock()
        self._queue: list[threading.Event] = []

    def join(self) -> threading.Event:
        """It is set when its turn has come, or it has left."""
        turn = threading.Event()
        with self._lock:
            self._queue.append(turn)
            self._admit()
        return turn

    def leave(self, turn: threading.Event) -> None:
        with self._lock:
            self._queue.remove(turn)
            self._admit()
        turn.set()

    def _admit(self) -> None:
        for turn in self._queue[: self._count]:
            turn.set()


TOKEN_VARIABLE = "LOCALAI_GRPC_AUTH_TOKEN"  # noqa: S105 - its name
_EXIT_UNAVAILABLE = 69
_WATCH_SECONDS = 0.2
_TAIL_LINES, _TAIL_BYTES, _LONGEST_LINE = 8, 1500, 1 << 16
# A socket's path has room for 103 bytes on macOS, and llama-server splits one at commas.
_FIT_FOR_A_SOCKET = re.compile(rb"/[^,\"]{0,64}")
# It leads the process group of the engine and of ffmpeg. Its input ends when the bridge does, even by SIGKILL.
_GUARD = 'trap "" HUP INT TERM; read -r _; PATH=$PATH:/usr/bin:/bin; rm -rf -- "$1"; kill -s KILL 0'


def _private_directory() -> Path:
    """Not in the backend's folder, which may be read-only."""
    parents = [os.environ.get("TMPDIR", ""), "/tmp", "/dev/shm", os.environ.get("XDG_RUNTIME_DIR", "")]  # noqa: S108
    for parent in parents:
        if _FIT_FOR_A_SOCKET.fullmatch(os.fsencode(parent)):
            with suppress(OSError):
                return Path(tempfile.mkdtemp(prefix="variantkit-", dir=parent))
    raise BridgeError("There is nowhere to put the engine's socket. Set TMPDIR to a writable folder with a short path.")


def _environment(table: Table) -> dict[str, str]:
    # A backtrace would push the cause of a crash out of the log's last lines.
    changes = {TOKEN_VARIABLE: "", "GRPC_ENABLE_FORK_SUPPORT": "", "GGML_NO_BACKTRACE": "1"} | table.env
    kept = {name: value for name, value in os.environ.items() if name not in changes}
    return kept | {name: value for name, value in changes.items() if value}


def _ending(status: int) -> str:
    if status == _EXIT_UNAVAILABLE:
        return "cannot run here: it has lost its GPU, or has no build for this CPU"
    if status == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    if status < 0:
        return f"crashed with signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


class Tail:
    """Reads a program's log to its end, relays it, and keeps the last lines."""

    def __init__(self, stream: IO[bytes] | None) -> None:
        self._lines: deque[bytes] = deque(maxlen=_TAIL_LINES)
        self._reader = threading.Thread(target=self._read, args=(stream,), daemon=True)
        self._reader.start()

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            while line := stream.readline(_LONGEST_LINE):
                relay(line)
                if line.strip():
                    self._lines.append(line.strip())

    def text(self) -> str:
        """For a program that has ended."""
        self._reader.join(timeout=1)
        return b"\n".join(self._lines.copy())[-_TAIL_BYTES:].decode(errors="replace")


class Process:
    def __init__(self, root: Path, table: Table, arguments: Sequence[str]) -> None:
        self._name, self._is_stopped = table.engine, False
        self._env = _environment(table)
        self.turns = Turns(calls_at_once(arguments))
        directory = _private_directory()
        self.socket = directory / "engine.sock"
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "variantkit-guard", directory],
            stdin=subprocess.PIPE,
            env=self._env,
            process_group=0,
        )
        launcher = root / "bin" / table.program
        command = [str(launcher), *arguments, *filled(table.listen, "socket", self.socket)]
        try:
            self._program = self.spawn(command, stderr=subprocess.STDOUT)
        except OSError as error:
            self._guard.communicate()
            raise BridgeError(f"Cannot start {launcher}: {error.strerror}. Export the backend again.") from None
        self._log = Tail(self._program.stdout)

    def spawn(self, command: Sequence[str], stderr: int) -> subprocess.Popen[bytes]:
        """A program that ends with this run at the latest."""
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=self._env,
            process_group=self._guard.pid,
        )

    def connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(str(self.socket))
        except OSError as error:
            connection.close()
            raise HungUpError(error.strerror) from None
        return connection

    def has_ended(self, within: float = 0) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._program.wait(within)
        return self._program.returncode is not None

    def why_it_ended(self) -> str:
        if self._is_stopped:
            return f"{self._name} was stopped, because its model was unloaded."
        log = self._log.text()
        return f"{self._name} {_ending(self._program.returncode)}." + (f" Its log ends:\n{log}" if log else "")

    def stop(self) -> None:
        """Kills the engine at once, because it has nothing to save."""
        self._is_stopped = self._is_stopped or not self.has_ended()
        self._program.kill()
        self._program.wait()
        if self._guard.stdin:
            self._guard.stdin.close()
        self._guard.wait()


def wait_for_shutdown(parent: int) -> None:
    """Waits for a signal, or for LocalAI to end. It polls: Linux signals a parent's death when one thread ends."""
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda caught, _: signals.append(caught))
    is_watching = os.environ.get("LOCALAI_BACKEND_PARENT_WATCH", "").strip().lower() not in ("false", "0", "no", "off")
    while not signals:
        if is_watching and os.getppid() != parent:
            say("stopping, since the program that started this backend has gone")
            return
        time.sleep(_WATCH_SECONDS)
