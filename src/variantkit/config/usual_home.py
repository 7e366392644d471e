"""The home's path where the variables give it plainly. `run` cannot afford to import pathlib or platformdirs."""

import os
import sys


def _is_plain(path: str) -> bool:
    """Absolute, with nothing in it to expand or tidy."""
    return path.startswith("/") and path == os.path.normpath(path).strip() and not path.endswith("/")


def usual_home() -> str | None:
    """None where it takes `settings.home_directory` to tell."""
    if named := os.environ.get("VARIANTKIT_HOME"):
        return named if _is_plain(named) else None
    if data := os.environ.get("XDG_DATA_HOME"):
        # On macOS, only some versions of platformdirs obey it.
        return f"{data}/variantkit" if _is_plain(data) and sys.platform == "linux" else None
    user = os.environ.get("HOME", "")
    folder = {"linux": ".local/share", "darwin": "Library/Application Support"}.get(sys.platform)
    return f"{user}/{folder}/variantkit" if folder and _is_plain(user) else None
