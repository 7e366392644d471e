"""The name of a library without the hashes and versions that packagers add. Pure."""

import re

from variantkit.model.policy.variants import folded
from variantkit.model.target import WINDOWS, TargetSystem

REGISTRY, BASE, CPU = "libggml", "libggml-base", "libggml-cpu"
_HASH = re.compile(r"(?<=.)(-[0-9a-f]{8}|-[0-9a-f]{32})+(?=\.)")  # auditwheel's and delvewheel's
_VERSION_AND_SUFFIX = re.compile(r"\.(?![0-9]+_).*", re.DOTALL)  # the dot in armv8.2_1 starts neither


def unhashed(name: str) -> str:
    return _HASH.sub("", folded(name), count=1)


def stem(name: str) -> str:
    """`libggml` for libggml-684d824a.so.0.13.1, libggml.v0.9.0.so, libggml.0.dylib, GGML.dll and libggml.dll."""
    plain = unhashed(name)
    prefix = "lib" if plain.endswith(WINDOWS.library_file("")) and not plain.startswith("lib") else ""
    return prefix + _VERSION_AND_SUFFIX.sub("", plain)


def module_file(name: str, system: TargetSystem) -> str:
    """The name under which ggml's loader looks for a module. `name` is a file's name or a stem."""
    return system.module_file(stem(name).removeprefix("lib"))


def is_ggml_library(name: str) -> bool:
    return stem(name) == REGISTRY or stem(name).startswith(f"{REGISTRY}-")


def is_module(name: str) -> bool:
    return is_ggml_library(name) and stem(name) not in (REGISTRY, BASE)


def is_module_of(name: str, module: str) -> bool:
    """`module` is such as `libggml-cpu`, which a level or a target may follow."""
    return f"{stem(name)}-".startswith(f"{module}-")
