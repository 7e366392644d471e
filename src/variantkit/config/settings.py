"""Where things live on this machine, and the user's defaults."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from variantkit.config.reader import read_toml
from variantkit.errors import InputError
from variantkit.files import user_path
from variantkit.model.settings import Settings

MAX_TIMEOUT_SECONDS = 2_000_000
"""The OS counts a wait in 31 bits of milliseconds."""


def _path(variable: str, default: Path) -> Path:
    return user_path(os.environ.get(variable) or default).absolute()


def home_directory() -> Path:
    return _path("VARIANTKIT_HOME", platformdirs.user_data_path("variantkit"))


def cache_directory() -> Path:
    return _path("VARIANTKIT_CACHE", platformdirs.user_cache_path("variantkit"))


def settings_file() -> Path:
    return _path("VARIANTKIT_CONFIG", platformdirs.user_config_path("variantkit") / "config.toml")


def runner() -> list[str]:
    """The words to put before every native program."""
    return os.environ.get("VARIANTKIT_RUNNER", "").split()


def timeout_seconds(default: float) -> float:
    """VARIANTKIT_TIMEOUT replaces the time limit of the probe and of the self-test."""
    text = os.environ.get("VARIANTKIT_TIMEOUT", "").strip()
    with suppress(ValueError):
        seconds = float(text) if text else default
        if 0 < seconds <= MAX_TIMEOUT_SECONDS:
            return seconds
    hint = f"Set it to a number of seconds, above 0 and at most {MAX_TIMEOUT_SECONDS:,}, or unset it."
    raise InputError(f"VARIANTKIT_TIMEOUT is '{text}'.", hint)


def load_settings() -> Settings:
    path = settings_file()
    # A file that was named must exist: a typo would otherwise switch off signature checks.
    return read_toml(path, Settings) if path.exists() or os.environ.get("VARIANTKIT_CONFIG") else Settings()
