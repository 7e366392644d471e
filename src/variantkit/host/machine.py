"""The platform of this machine, without running anything."""

import platform

from variantkit.errors import NothingFitsError
from variantkit.model.spelling import platform_name


def own_platform() -> str:
    name = platform_name(f"{platform.system()}/{platform.machine()}")
    if name not in ("linux/x86_64", "linux/aarch64", "darwin/x86_64", "darwin/aarch64"):
        raise NothingFitsError(f"{name} is not supported.", "variantkit runs on Linux and macOS, x86-64 and aarch64.")
    return name
