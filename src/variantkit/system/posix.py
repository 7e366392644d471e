"""The interface as POSIX provides it. macOS needs nothing more, and Linux adds to it."""

import fcntl
import os
import platform
import shutil
import signal
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import Popen
from typing import IO, Any

from variantkit.model.target import MACOS
from variantkit.system.interface import System

# macOS answers PermissionError for a group that has only zombies.
_ALREADY_ENDED = (ProcessLookupError, PermissionError)


class Posix(System):
    target = MACOS
    has_symbolic_links = True

    def flush(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def replace(self, source: Path, target: Path) -> None:
        source.replace(target)

    def delete(self, path: Path, aside: Path | None) -> None:  # noqa: ARG002
        path.unlink()

    def delete_if_empty(self, directory: Path) -> None:
        with suppress(OSError):
            directory.rmdir()

    def delete_if_possible(self, path: Path) -> None:
        with suppress(OSError):
            if path.is_symlink() or not path.is_dir():
                path.unlink()
            else:
                shutil.rmtree(path, ignore_errors=True)

    def make_link(self, link: Path, target: str, launcher: Path | None = None) -> None:  # noqa: ARG002
        link.symlink_to(target)

    def read_link(self, path: Path) -> str | None:
        return str(path.readlink()) if path.is_symlink() else None

    def allows_executing(self, directory: Path) -> bool:
        return not os.statvfs(directory).f_flag & getattr(os, "ST_NOEXEC", 0)

    def is_executable(self, path: Path) -> bool:
        return bool(path.stat().st_mode & stat.S_IXUSR)

    def can_write(self, directory: Path) -> bool:
        return os.access(directory, os.W_OK)

    def create_private_file(self, path: Path) -> None:
        path.touch(0o600, exist_ok=False)

    def long_path(self, path: Path, room: int = 0) -> Path:  # noqa: ARG002
        return path

    def plain_path(self, path: Path) -> Path:
        return path

    def open_lock_file(self, path: Path) -> int:
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)

    @contextmanager
    def locking_existing(self, path: Path, *, shared: bool) -> Iterator[bool]:
        with ExitStack() as stack:
            is_busy = False
            with suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # opening a named pipe would otherwise wait
                stack.callback(os.close, descriptor)
                is_busy = not self.try_lock(descriptor, shared=shared)
            yield is_busy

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

    def is_terminal(self, stream: IO[str]) -> bool:
        return stream.isatty()

    def platform(self) -> str:
        return f"{platform.system()}/{platform.machine()}"

    def kernel_release(self) -> str:
        return platform.release()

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
