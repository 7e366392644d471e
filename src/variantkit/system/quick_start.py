"""What `variantkit run` needs from the system. It imports almost nothing, because even pathlib is slow to import."""

import os
import signal
import sys

# ruff: noqa: PTH100, PTH105, PTH107, PTH114, PTH115, PTH118, PTH119

_DATA_FOLDERS = {"linux": ".local/share", "darwin": "Library/Application Support"}
_LONGEST_PLAIN_HOME = 60
"""On Windows, a longer one needs the prefix for long paths."""

if sys.platform == "win32":
    import atexit

    from variantkit.system.link_files import link_target

    LAUNCHER, PROGRAM_ENDING = "run.exe", ".exe"

    def read_link(path: str) -> str | None:
        return link_target(path)

    def _is_plain(path: str) -> bool:
        return path[1:3] == ":\\" and path == os.path.abspath(path) and len(path) <= _LONGEST_PLAIN_HOME

    def _usual_default() -> str | None:
        home = os.path.join(os.environ.get("LOCALAPPDATA", ""), "variantkit")
        return home if _is_plain(home) else None

    def hand_over(path: str) -> str:
        """Here the file moves out of its folder, and is deleted when the child has ended."""
        import tempfile  # noqa: PLC0415

        descriptor, kept = tempfile.mkstemp(os.path.basename(path), "variantkit-")
        os.close(descriptor)
        os.replace(path, kept)
        atexit.register(os.remove, kept)
        return kept

    def replace_process(program: str, arguments: list[str]) -> None:
        """Windows cannot do that. This process leaves its streams and Ctrl-C to a child, and ends when that does."""
        import subprocess  # noqa: PLC0415

        from variantkit.system import win32  # noqa: PLC0415

        win32.end_children_with_this_process()
        for left_to_child in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(left_to_child, lambda *_: None)
        # Naming the streams keeps them where this process has no console.
        streams = [stream and stream.fileno() for stream in (sys.__stdin__, sys.__stdout__, sys.__stderr__)]
        file = win32.startable(program)
        status = subprocess.call(
            [file, *arguments], executable=file, stdin=streams[0], stdout=streams[1], stderr=streams[2]
        )
        sys.exit(status - (status >> 31 << 32))  # it takes a signed number

else:
    LAUNCHER, PROGRAM_ENDING = "run.sh", ""

    def read_link(path: str) -> str | None:
        return os.readlink(path) if os.path.islink(path) else None

    def _is_plain(path: str) -> bool:
        """Whether it is absolute, with nothing in it to expand or tidy."""
        return path.startswith("/") and path == os.path.normpath(path).strip() and not path.endswith("/")

    def _usual_default() -> str | None:
        if data := os.environ.get("XDG_DATA_HOME"):
            # On macOS, only some versions of platformdirs obey it.
            return f"{data}/variantkit" if _is_plain(data) and sys.platform == "linux" else None
        user = os.environ.get("HOME", "")
        folder = _DATA_FOLDERS.get(sys.platform)
        return f"{user}/{folder}/variantkit" if folder and _is_plain(user) else None

    def hand_over(path: str) -> str:
        """Takes a temporary file. Returns a path by which the next program reads it, and it goes when that ends."""
        descriptor = os.open(path, os.O_RDONLY)
        os.set_inheritable(descriptor, True)  # noqa: FBT003
        os.remove(path)
        return f"/dev/fd/{descriptor}"

    def replace_process(program: str, arguments: list[str]) -> None:
        """Runs the program in place of this process, with the same streams. It returns only by raising OSError."""
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execv(program, [program, *arguments])  # noqa: S606


def usual_home() -> str | None:
    """The home's path, if the variables give it plainly. Otherwise None, and `settings.home_directory` works it out."""
    if named := os.environ.get("VARIANTKIT_HOME"):
        return named if _is_plain(named) else None
    return _usual_default()
