"""The platform of this machine, and where it keeps its shared libraries."""

import platform
from collections.abc import Sequence
from pathlib import Path

from variantkit.errors import NothingFitsError
from variantkit.model.spelling import platform_name


def own_platform() -> str:
    name = platform_name(f"{platform.system()}/{platform.machine()}")
    if name not in ("linux/x86_64", "linux/aarch64", "darwin/x86_64", "darwin/aarch64"):
        raise NothingFitsError(f"{name} is not supported.", "variantkit runs on Linux and macOS, x86-64 and aarch64.")
    return name


def system_directories() -> list[Path]:
    triple = f"{platform.machine()}-linux-gnu"
    listed = [
        line.strip()
        for file in sorted(Path("/etc/ld.so.conf.d").glob("*.conf"))
        for line in file.read_text(errors="replace").splitlines()
        if line.startswith("/")
    ]
    return [Path(name) for name in (*listed, f"/usr/lib/{triple}", "/usr/lib64", "/lib64", "/usr/lib", "/lib")]


def find_library(name: str, directories: Sequence[Path]) -> Path | None:
    return next((directory / name for directory in directories if (directory / name).is_file()), None)
