"""The operating system, platform and default directories of this machine."""

import platform
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from variantkit.errors import NothingFitsError
from variantkit.model.spelling import platform_name
from variantkit.model.target import PLATFORMS
from variantkit.system.interface import System


def _running_system() -> System:
    # Imported here, because each needs modules that another system lacks.
    if sys.platform == "linux":
        from variantkit.system.linux import Linux  # noqa: PLC0415

        return Linux()
    from variantkit.system.posix import Posix  # noqa: PLC0415

    return Posix()


SYSTEM = _running_system()


def own_platform() -> str:
    name = platform_name(f"{platform.system()}/{platform.machine()}")
    if name not in PLATFORMS:
        raise NothingFitsError(f"{name} is not supported.", "variantkit runs on Linux and macOS, x86-64 and aarch64.")
    return name


def own_libc() -> tuple[str, str]:
    """The name and version of the C library that Python runs on. Both are empty if they are not known."""
    return platform.libc_ver()


def host_name() -> str:
    return platform.node()


def kernel_release() -> str:
    return platform.release()


def default_directory(kind: Literal["data", "cache", "config"]) -> Path:
    import platformdirs  # noqa: PLC0415 - `detect` does not need it

    folders = platformdirs.PlatformDirs("variantkit")
    return {"data": folders.user_data_path, "cache": folders.user_cache_path, "config": folders.user_config_path}[kind]


def find_library(name: str, directories: Sequence[Path]) -> Path | None:
    return next((directory / name for directory in directories if (directory / name).is_file()), None)
