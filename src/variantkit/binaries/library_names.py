"""The name of a library without the hashes and versions that packagers add. Pure."""

import re

REGISTRY, BASE, CPU = "libggml", "libggml-base", "libggml-cpu"
_HASH = re.compile(r"(?<=.)(-[0-9a-f]{8})+(?=\.)")  # auditwheel's
_VERSION_AND_SUFFIX = re.compile(r"\.(?![0-9]+_).*", re.DOTALL)  # the dot in armv8.2_1 starts neither


def unhashed(name: str) -> str:
    return _HASH.sub("", name, count=1)


def stem(name: str) -> str:
    """`libggml` for libggml-684d824a.so.0.13.1, libggml.v0.9.0.so and libggml.0.dylib."""
    return _VERSION_AND_SUFFIX.sub("", unhashed(name))


def is_ggml_library(name: str) -> bool:
    return stem(name) == REGISTRY or stem(name).startswith(f"{REGISTRY}-")


def is_module(name: str) -> bool:
    return is_ggml_library(name) and stem(name) not in (REGISTRY, BASE)


def is_module_of(name: str, module: str) -> bool:
    """`module` is such as `libggml-cpu`, which a level or a target may follow."""
    return f"{stem(name)}-".startswith(f"{module}-")
