"""Where things live on this machine, and the user's defaults."""

import os
from pathlib import Path

from variantkit.config.reader import read_text, read_toml
from variantkit.errors import InputError
from variantkit.model.install.settings import Settings
from variantkit.system.files import TREE_ROOM, user_path
from variantkit.system.machine import default_directory
from variantkit.system.quick_start import usual_home

_PEM = "BEGIN PUBLIC KEY"


def _path(variable: str, default: Path, room: int = 0) -> Path:
    return user_path(os.environ.get(variable) or default, room).absolute()


def home_directory() -> Path:
    if usual := usual_home():
        return Path(usual)
    return _path("VARIANTKIT_HOME", default_directory("data"), TREE_ROOM)


def cache_directory() -> Path:
    return _path("VARIANTKIT_CACHE", default_directory("cache"), TREE_ROOM)


def settings_file() -> Path:
    return _path("VARIANTKIT_CONFIG", default_directory("config") / "config.toml")


def read_public_key(key: str, beside: Path) -> str:
    """`key` is PEM text, or a file that holds it."""
    if _PEM in key:
        return key
    if not key.strip():
        raise InputError("public_key is empty.", "Fill it in, or delete the line.")
    path = beside / user_path(key)
    if _PEM not in (text := read_text(path)):
        fault = "holds no public key" if text.strip() else "is empty"
        raise InputError(f"{path} {fault}.", "Give the cosign.pub that the publisher made with cosign.")
    return text


def load_settings() -> Settings:
    path = settings_file()
    # A file that was named must exist: a typo would otherwise switch off signature checks.
    return read_toml(path, Settings) if path.exists() or os.environ.get("VARIANTKIT_CONFIG") else Settings()
