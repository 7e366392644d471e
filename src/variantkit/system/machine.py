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
    if sys.platform == "win32":
        from variantkit.system.windows import Windows  # noqa: PLC0415

        return Windows()
    from variantkit.system.posix import Posix  # noqa: PLC0415

    return Posix()


SYSTEM = _running_system()


def own_platform() -> str:
    name = platform_name(SYSTEM.platform())
    if name not in PLATFORMS:
        hint = "variantkit runs on Linux and macOS, x86-64 and aarch64, and on Windows with a Python for x86-64."
        raise NothingFitsError(f"{name} is not supported.", hint)
    return name


def own_libc() -> tuple[str, str]:
    """The name and version of the C library that Python runs on. Both are empty if they are not known."""
    return platform.libc_ver()


def host_name() -> str:
    import socket  # noqa: PLC0415 - `detect` does not need it

    return socket.gethostname()


def kernel_release() -> str:
    return SYSTEM.kernel_release()


def default_directory(kind: Literal["data", "cache", "config"]) -> Path:
    import platformdirs  # noqa: PLC0415 - `detect` does not need it

    folders = platformdirs.PlatformDirs("variantkit", appauthor=False)
    return {"data": folders.user_data_path, "cache": folders.user_cache_path, "config": folders.user_config_path}[kind]


def pasteable(*words: object) -> str:
    """Arguments for a command that is shown to the user, quoted for this machine's shells."""
    return SYSTEM.target.shell.words(str(SYSTEM.plain_path(word) if isinstance(word, Path) else word) for word in words)


def find_library(name: str, directories: Sequence[Path]) -> Path | None:
    return next((directory / name for directory in directories if (directory / name).is_file()), None)
