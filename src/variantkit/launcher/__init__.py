"""Launchers and the loader's settings, and the search for the launcher that a word of `variantkit run` means.

That search is here, with paths as text, because `run` starts faster when it imports no other module and no pathlib.
"""

import os

from variantkit.system.quick_start import LAUNCHER, PROGRAM_ENDING, read_link

RECORD = "install.json"


def _names_in(directory: str) -> list[str]:
    return sorted(os.listdir(directory)) if os.path.isdir(directory) else []


def _is_intact(engine_directory: str) -> bool:
    folder, _, install = (read_link(os.path.join(engine_directory, "current")) or "").partition("/")
    return folder == "installs" and install not in ("", ".") and "/" not in install


def intact_engines(home: str) -> list[str] | None:
    """The installed engines, or None if some folder looks unusual. Only `Home.engines` can judge such a folder."""
    engines = os.path.join(home, "engines")
    folders = [name for name in _names_in(engines) if os.path.isdir(os.path.join(engines, name))]
    return folders if all(_is_intact(os.path.join(engines, name)) for name in folders) else None


def live_record_path(home: str, engine: str) -> str:
    directory = os.path.join(home, "engines", engine)
    return os.path.join(directory, read_link(os.path.join(directory, "current")) or "", RECORD)


def program_names(home: str, engine: str) -> list[str]:
    files = _names_in(os.path.join(home, "engines", engine, "bin"))
    return [name.removesuffix(PROGRAM_ENDING) for name in files if name.endswith(PROGRAM_ENDING)]


def launchers_named(text: str, home: str, engines: list[str]) -> dict[str, str]:
    """The launcher of the engine with this name, or else of each program with this name. The keys are engines."""
    if text in engines:
        return {text: os.path.join(home, "engines", text, LAUNCHER)}
    owners = [engine for engine in engines if text in program_names(home, engine)]
    return {engine: os.path.join(home, "engines", engine, "bin", text + PROGRAM_ENDING) for engine in owners}
