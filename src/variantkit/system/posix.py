"""The interface as POSIX provides it. macOS needs nothing more, and Linux adds to it."""

import fcntl
import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from subprocess import Popen
from typing import Any

from variantkit.system.interface import System

# macOS answers PermissionError for a group that has only zombies.
_ALREADY_ENDED = (ProcessLookupError, PermissionError)


class Posix(System):
    def flush(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def replace(self, source: Path, target: Path) -> None:
        source.replace(target)

    def make_link(self, link: Path, target: str) -> None:
        link.symlink_to(target)

    def read_link(self, path: Path) -> str | None:
        return str(path.readlink()) if path.is_symlink() else None

    def allows_executing(self, directory: Path) -> bool:
        return not os.statvfs(directory).f_flag & getattr(os, "ST_NOEXEC", 0)

    def open_lock_file(self, path: Path) -> int:
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)

    def open_to_lock(self, path: Path) -> int:
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # opening a named pipe would otherwise wait

    def try_lock(self, descriptor: int, *, shared: bool) -> bool:
        # The loader inside an engine uses flock too. filelock's shared locks are in SQLite, and would not see it.
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def unlock(self, descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def start(self, command: list[str | Path], *, as_tree: bool, **options: Any) -> Popen[Any]:  # noqa: ANN401
        # A process group still holds a descendant whose parent has ended. A walk over parents would miss it.
        return Popen(command, start_new_session=as_tree, **options)

    def end_tree(self, child: Popen[Any], grace_seconds: float) -> None:
        deadline = time.monotonic() + grace_seconds
        with suppress(*_ALREADY_ENDED):
            os.killpg(child.pid, signal.SIGTERM)
            while time.monotonic() < deadline:
                child.poll()
                os.killpg(child.pid, 0)
                time.sleep(grace_seconds / 100)
            self.kill_tree(child)

    def kill_tree(self, child: Popen[Any]) -> None:
        with suppress(*_ALREADY_ENDED):
            os.killpg(child.pid, signal.SIGKILL)

    def crash_name(self, status: int) -> str | None:
        return signal.Signals(-status).name if -status in set(signal.Signals) else None

    def is_running_from(self, directory: Path) -> bool:  # noqa: ARG002
        return False

    def cpu_count(self) -> int:
        return os.cpu_count() or 1

    def memory_bytes(self) -> int:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def swap_bytes(self) -> int:
        return 0

    def library_directories(self) -> list[Path]:
        return [Path("/usr/lib"), Path("/lib")]

    def user_id(self) -> str:
        return str(os.getuid())
