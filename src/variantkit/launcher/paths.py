"""Which launchers a word of `run` means. Paths are text, since `run` cannot afford to import pathlib."""

import os


def _names_in(directory: str) -> list[str]:
    return sorted(os.listdir(directory)) if os.path.isdir(directory) else []


def _is_intact(engine_directory: str) -> bool:
    current = f"{engine_directory}/current"
    if not os.path.islink(current):
        return False
    folder, _, install = os.readlink(current).partition("/")
    return folder == "installs" and install not in ("", ".") and "/" not in install


def intact_engines(home: str) -> list[str] | None:
    """None if some folder is not linked as `install` leaves it. It takes `Home.engines` to judge that one."""
    folders = [name for name in _names_in(f"{home}/engines") if os.path.isdir(f"{home}/engines/{name}")]
    return folders if all(_is_intact(f"{home}/engines/{name}") for name in folders) else None


def program_names(home: str, engine: str) -> list[str]:
    return _names_in(os.path.join(home, "engines", engine, "bin"))


def launchers_named(text: str, home: str, engines: list[str]) -> dict[str, str]:
    """By engine: that of the engine with this name, or else those of the programs with it."""
    if text in engines:
        return {text: os.path.join(home, "engines", text, "run.sh")}
    owners = [engine for engine in engines if text in program_names(home, engine)]
    return {engine: os.path.join(home, "engines", engine, "bin", text) for engine in owners}
