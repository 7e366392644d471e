"""All that variantkit needs from an operating system. To run on another, implement this and add it to `machine.py`."""

from abc import ABC, abstractmethod
from pathlib import Path
from subprocess import Popen
from typing import Any


class System(ABC):
    # Files and links

    @abstractmethod
    def flush(self, path: Path) -> None:
        """Makes a file's bytes, or a directory's entries, survive a power cut."""

    @abstractmethod
    def replace(self, source: Path, target: Path) -> None:
        """Renames `source` over `target` in one step, even while a program has `target` open."""

    @abstractmethod
    def make_link(self, link: Path, target: str) -> None:
        """`target` is relative to the link's directory. `replace` must be able to move the link over another."""

    @abstractmethod
    def read_link(self, path: Path) -> str | None:
        """Returns the target that `make_link` was given, or None if `path` is not a link."""

    @abstractmethod
    def allows_executing(self, directory: Path) -> bool:
        """Whether the file system of an existing directory lets programs run from it."""

    # Locks. The system releases each when its descriptor is closed, so a killed command leaves none behind.

    @abstractmethod
    def open_lock_file(self, path: Path) -> int:
        """Returns a descriptor, and creates the file if needed. It does not follow a link."""

    @abstractmethod
    def open_to_lock(self, path: Path) -> int:
        """Returns a descriptor that stands for an existing file or directory, which may be read-only."""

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

    # The machine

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
