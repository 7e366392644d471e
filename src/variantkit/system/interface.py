"""All that variantkit needs from an operating system. To run on another, implement this and add it to `machine.py`."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path
from subprocess import Popen
from typing import IO, Any

from variantkit.model.target import TargetSystem


class System(ABC):
    target: TargetSystem
    """What the parts that run here are like."""

    # Files and links

    has_symbolic_links: bool
    """If not, a link is a file that only variantkit and its launchers follow, and no path can lead through one."""

    @abstractmethod
    def flush(self, path: Path) -> None:
        """Makes a file's bytes, or a directory's entries, survive a power cut."""

    @abstractmethod
    def replace(self, source: Path, target: Path) -> None:
        """Renames `source` over `target` in one step. It may fail if a program goes on using either."""

    @abstractmethod
    def delete(self, path: Path, aside: Path | None) -> None:
        """Deletes a file. If that cannot be done while a program runs from it, the file is moved to `aside`."""

    @abstractmethod
    def delete_if_empty(self, directory: Path) -> None:
        """It raises nothing."""

    @abstractmethod
    def delete_if_possible(self, path: Path) -> None:
        """Deletes a file, or as much of a directory as it can. It raises nothing."""

    @abstractmethod
    def make_link(self, link: Path, target: str, launcher: Path | None = None) -> None:
        """`target` is absolute, or relative to the link's directory. `replace` can move the link over another.

        A link that is to be started needs any `launcher` of an install, in case the link itself must be a program.
        """

    @abstractmethod
    def read_link(self, path: Path) -> str | None:
        """Returns the target that `make_link` was given, or None if `path` is not a link."""

    @abstractmethod
    def allows_executing(self, directory: Path) -> bool:
        """Whether the file system of an existing directory lets programs run from it."""

    @abstractmethod
    def is_executable(self, path: Path) -> bool:
        """False if the system marks the files that may run, and this one lacks the mark."""

    @abstractmethod
    def can_write(self, directory: Path) -> bool: ...

    @abstractmethod
    def create_private_file(self, path: Path) -> None:
        """An empty one, which other users cannot read."""

    @abstractmethod
    def long_path(self, path: Path, room: int = 0) -> Path:
        """A spelling of the path that the system accepts even with `room` more characters at its end."""

    @abstractmethod
    def plain_path(self, path: Path) -> Path:
        """Undoes `long_path` where that is safe, for a path that people or other programs get."""

    # Locks. The system releases each when its descriptor is closed, so a killed command leaves none behind.

    @abstractmethod
    def open_lock_file(self, path: Path) -> int:
        """Returns a descriptor, and creates the file if needed. It does not follow a link."""

    @abstractmethod
    def locking_existing(self, path: Path, *, shared: bool) -> AbstractContextManager[bool]:
        """Locks a file or a directory, which may be read-only. Yields whether another holder's lock is in the way.

        If the path cannot be locked at all, none is.
        """

    @abstractmethod
    def try_lock(self, descriptor: int, *, shared: bool) -> bool:
        """Returns False if another holder is in the way. It replaces a lock that the descriptor already has."""

    @abstractmethod
    def unlock(self, descriptor: int) -> None: ...

    # Processes

    @abstractmethod
    def start(self, command: list[str | Path], *, as_tree: bool, **options: Any) -> Popen[Any]:  # noqa: ANN401
        """`options` are those of Popen. `as_tree` keeps track of all that the child starts, for the next two."""

    @abstractmethod
    def end_tree(self, child: Popen[Any], grace_seconds: float) -> None:
        """Asks the child and its descendants to end, and kills those that are left after `grace_seconds`."""

    @abstractmethod
    def kill_tree(self, child: Popen[Any]) -> None: ...

    @abstractmethod
    def crash_name(self, status: int) -> str | None:
        """Returns a name such as SIGILL, or None if the exit status is not that of a crash."""

    @abstractmethod
    def is_running_from(self, directory: Path) -> bool:
        """Whether a process has loaded a file from under the directory. False where the system does not tell."""

    @abstractmethod
    def is_terminal(self, stream: IO[str]) -> bool:
        """If so, it also understands the escape codes for colours."""

    # The machine

    @abstractmethod
    def platform(self) -> str:
        """`OS/ARCH`, in the system's own words."""

    @abstractmethod
    def kernel_release(self) -> str: ...

    @abstractmethod
    def cpu_count(self) -> int:
        """The CPUs that this process may run on."""

    @abstractmethod
    def memory_bytes(self) -> int:
        """The physical memory, or a container's limit if that is lower."""

    @abstractmethod
    def swap_bytes(self) -> int: ...

    @abstractmethod
    def library_directories(self) -> list[Path]:
        """Where the system keeps its shared libraries."""

    @abstractmethod
    def user_id(self) -> str: ...
