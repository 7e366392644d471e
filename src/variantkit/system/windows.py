"""The interface as Windows provides it, with no administrator and no developer mode."""

import sys

if sys.platform != "win32":
    raise ImportError("This module is for Windows.")

import os
import re
import subprocess
import sysconfig
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import Popen
from typing import IO, Any

from variantkit.system import win32
from variantkit.system.windows_files import WindowsFiles, patiently

_CRASHES = {
    0xC0000005: "an access violation",
    0xC000001D: "an illegal instruction",
    0xC000007B: "a DLL that is damaged or for another CPU",
    0xC00000FD: "a stack overflow",
    0xC0000135: "a missing DLL",
    0xC0000139: "a DLL that is too old",
    0xC0000142: "a DLL that failed to start",
    0xC0000374: "a damaged heap",
    0xC0000409: "an abort",
}
_FIRST_ERROR_STATUS, _LAST_ERROR_STATUS = 0xC0000000, 0xCFFFFFFF
_PLAIN_WORD = re.compile(r"[\w.-]+")


def _found_on_path(name: str, arguments: list[str]) -> str:
    """Windows would try the working directory first. cmd rereads a batch file's arguments, so those must be plain."""
    endings = (".exe", ".cmd") if all(map(_PLAIN_WORD.fullmatch, arguments)) else (".exe",)
    names = [name] if name.lower().endswith(".exe") else [name + ending for ending in endings]
    paths = (Path(folder, each) for folder in os.get_exec_path() if folder for each in names)
    if found := next(filter(os.path.isfile, paths), None):
        return str(found)
    raise FileNotFoundError(2, "No such file or directory", name)


def _is_held_open(directory: Path) -> bool:
    try:
        os.close(_open_directory(directory, win32.DELETE, win32.SHARE_ALL))
    except OSError as error:
        return error.winerror == win32.SHARING_VIOLATION
    return False


def _open_directory(directory: Path, access: int, sharing: int) -> int:
    return win32.open_file(str(directory), access, sharing, win32.OPEN_EXISTING, win32.ALSO_DIRECTORIES)


class Windows(WindowsFiles):
    def __init__(self) -> None:
        self._jobs: weakref.WeakKeyDictionary[Popen[Any], int] = weakref.WeakKeyDictionary()

    def can_write(self, directory: Path) -> bool:
        # `os.access` does not read access lists.
        try:
            os.close(_open_directory(directory, win32.ADD_FILE, win32.SHARE_ALL))
        except OSError as error:
            return error.winerror == win32.SHARING_VIOLATION
        return True

    def create_private_file(self, path: Path) -> None:
        os.close(win32.create_private_file(str(path)))

    def open_lock_file(self, path: Path) -> int:
        how = (win32.READ | win32.WRITE, win32.SHARE_ALL, win32.OPEN_ALWAYS, win32.NOT_THROUGH_LINK)
        # A file that another command has just deleted may be in the way for a moment.
        return patiently(lambda: win32.open_file(str(path), *how), seconds=0.2)

    @contextmanager
    def locking_existing(self, path: Path, *, shared: bool) -> Iterator[bool]:
        # A directory cannot be locked. A user holds it open instead, in a way that lets no one delete it.
        with ExitStack() as stack:
            is_busy = False
            with suppress(OSError):
                if not path.is_dir():
                    descriptor = win32.open_file(str(path), win32.READ, win32.SHARE_ALL, win32.OPEN_EXISTING)
                    stack.callback(os.close, descriptor)
                    stack.callback(win32.unlock, descriptor)
                    is_busy = not win32.try_lock(descriptor, shared=shared)
                elif shared:
                    stack.callback(os.close, _open_directory(path, win32.READ, win32.SHARE_READ_WRITE))
                else:
                    is_busy = _is_held_open(path)
            yield is_busy

    def try_lock(self, descriptor: int, *, shared: bool) -> bool:
        win32.unlock(descriptor)
        return win32.try_lock(descriptor, shared=shared)

    def unlock(self, descriptor: int) -> None:
        win32.unlock(descriptor)

    def start(self, command: list[str | Path], *, as_tree: bool, **options: Any) -> Popen[Any]:  # noqa: ANN401
        name, *arguments = map(str, command)
        program = _found_on_path(name, arguments) if Path(name).name == name else win32.startable(name)
        # In a program with windows and no console, each child would get a console window of its own.
        flags = 0 if win32.has_console() else subprocess.CREATE_NO_WINDOW
        flags |= win32.CREATE_SUSPENDED if as_tree else 0
        # A path on the command line alone is limited to 260 characters.
        executable = program if program.lower().endswith(".exe") else None
        child = Popen([program, *arguments], executable=executable, creationflags=flags, **options)
        if as_tree:
            try:
                self._jobs[child] = job = win32.new_job()
                weakref.finalize(child, win32.close, job)
                win32.resume_in_job(child.pid, job)
            except BaseException:
                with child:
                    child.kill()
                raise
        return child

    def end_tree(self, child: Popen[Any], grace_seconds: float) -> None:  # noqa: ARG002
        self.kill_tree(child)  # there is no way to ask one process to end

    def kill_tree(self, child: Popen[Any]) -> None:
        win32.kill_job(self._jobs[child])

    def crash_name(self, status: int) -> str | None:
        if not _FIRST_ERROR_STATUS <= status <= _LAST_ERROR_STATUS:
            return None
        return f"{_CRASHES.get(status, 'an exception')} (0x{status:08X})"

    def is_running_from(self, directory: Path) -> bool:  # noqa: ARG002
        return False  # the launcher stays while its program runs, and holds the loader's lock

    def is_terminal(self, stream: IO[str]) -> bool:
        return stream.isatty() and win32.is_console(stream.fileno())  # `isatty` is also true of NUL

    def platform(self) -> str:
        # Python's own, which is x86-64 also where an Arm CPU emulates it. The `platform` module asks WMI, slowly.
        return sysconfig.get_platform().replace("win-", "windows/")

    def kernel_release(self) -> str:
        return ".".join(map(str, sys.getwindowsversion()[:3]))

    def cpu_count(self) -> int:
        return os.cpu_count() or 1

    def memory_bytes(self) -> int:
        return win32.memory()[0]

    def swap_bytes(self) -> int:
        return win32.memory()[1]

    def library_directories(self) -> list[Path]:
        return [Path(win32.system_directory())]

    def user_id(self) -> str:
        return os.environ.get("USERNAME", "")
