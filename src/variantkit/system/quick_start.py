"""What `variantkit run` needs from the system. It imports almost nothing, because even pathlib is slow to import."""

import os
import signal
import sys

_DATA_FOLDERS = {"linux": ".local/share", "darwin": "Library/Application Support"}


def _is_plain(path: str) -> bool:
    """Whether it is absolute, with nothing in it to expand or tidy."""
    return path.startswith("/") and path == os.path.normpath(path).strip() and not path.endswith("/")


def usual_home() -> str | None:
    """The home's path, if the variables give it plainly. Otherwise None, and `settings.home_directory` works it out."""
    if named := os.environ.get("VARIANTKIT_HOME"):
        return named if _is_plain(named) else None
    if data := os.environ.get("XDG_DATA_HOME"):
        # On macOS, only some versions of platformdirs obey it.
        return f"{data}/variantkit" if _is_plain(data) and sys.platform == "linux" else None
    user = os.environ.get("HOME", "")
    folder = _DATA_FOLDERS.get(sys.platform)
    return f"{user}/{folder}/variantkit" if folder and _is_plain(user) else None


def replace_process(program: str, arguments: list[str]) -> None:
    """Runs the program in place of this process, with the same streams. It returns only by raising OSError."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(program, [program, *arguments])  # noqa: S606
