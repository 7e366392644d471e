"""Finds each GPU runtime's toolkit, on this machine or in a toolchain's directory."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from variantkit.audit.links import system_directories
from variantkit.audit.tree import ROCBLAS_INDEX
from variantkit.model.base import Options, is_older, version_key
from variantkit.processes import run

_OLDEST_ROCM = "6.3"
_VULKAN_HEADERS_TOO_OLD = 239  # Debian 12's


class ToolkitAbsentError(Exception):
    """Says which piece is missing."""


@dataclass(frozen=True)
class Toolkit:
    version: str | None = None
    description: str = ""
    targets: frozenset[str] | None = None
    options: Options = field(default_factory=dict)
    """CMake variables that say where it is."""
    env: dict[str, str] = field(default_factory=dict)
    root: Path | None = None
    library_directories: tuple[Path, ...] = ()
    rocblas_data: Path | None = None


def _first(paths: Iterable[Path], missing: str) -> Path:
    for path in paths:
        if path.exists():
            return path
    raise ToolkitAbsentError(f"{missing} was not found")


def _from_environment(*variables: str) -> list[Path]:
    return [Path(shutil.which(value) or value) for name in variables if (value := os.environ.get(name))]


def _on_path(name: str) -> list[Path]:
    return [Path(found)] if (found := shutil.which(name)) else []


def _library_directories(root: Path) -> tuple[Path, ...]:
    own = [*sorted(root.glob("targets/*/lib")), root / "lib64", root / "lib"]
    return tuple(directory for directory in (*own, *system_directories()) if directory.is_dir())


def _cuda(prefix: Path | None) -> Toolkit:
    roots = [*_from_environment("CUDA_HOME", "CUDA_PATH")]
    found = [*_from_environment("CUDACXX"), *(root / "bin/nvcc" for root in roots), *_on_path("nvcc")]
    nvcc = _first([prefix / "bin/nvcc"] if prefix else [*found, Path("/usr/local/cuda/bin/nvcc")], "nvcc").resolve()
    version = re.search(r"release ([0-9]+\.[0-9]+), V(\S+)", run([nvcc, "--version"]).stdout)
    if not version:
        raise ToolkitAbsentError(f"{nvcc} does not report a version")
    directories = _library_directories(nvcc.parent.parent)
    _first((directory / "libcublas.so" for directory in directories), f"cuBLAS for {nvcc}")
    targets = frozenset(f"sm{number}" for number in re.findall(r"sm_([0-9]+)", run([nvcc, "--list-gpu-code"]).stdout))
    options: Options = {"CMAKE_CUDA_COMPILER": str(nvcc)}
    return Toolkit(version[1], f"CUDA {version[2]}", targets, options, {}, nvcc.parent.parent, directories)


def _rocm(_prefix: Path | None) -> Toolkit:
    header = "include/hip/hip_version.h"
    roots = _from_environment("ROCM_PATH") or [Path("/opt/rocm"), Path("/usr")]
    root = _first((root / header for root in roots), "HIP").parents[2]
    version = ".".join(
        re.findall(r"define HIP_VERSION_(?:MAJOR|MINOR|PATCH) +([0-9]+)", (root / header).read_text(errors="replace"))
    )
    if is_older(version, _OLDEST_ROCM):
        raise ToolkitAbsentError(f"ROCm {version} is older than {_OLDEST_ROCM}")
    versioned = sorted(root.glob("bin/clang++-[0-9]*"), key=lambda path: version_key(path.name), reverse=True)
    own = [root / "llvm/bin/clang++", root / "lib/llvm/bin/clang++"]
    compiler = _first([*_from_environment("HIPCXX"), *own, *versioned], "ROCm's clang++")
    directories = _library_directories(root)
    _first((directory / "libhipblas.so" for directory in directories), "hipBLAS")
    folders = (path for each in directories for path in (each / "rocblas/library", *each.glob("rocblas/*/library")))
    data = _first(folders, "rocBLAS's kernel data")
    targets = frozenset(found[1] for path in data.rglob("*.dat") if (found := ROCBLAS_INDEX.fullmatch(path.name)))
    description = f"HIP {version}, {run([compiler, '--version']).stdout.partition(chr(10))[0]}"
    options: Options = {"CMAKE_HIP_COMPILER": str(compiler)}
    short = ".".join(version.split(".")[:2])
    # A distribution's clang finds its device libraries only when ROCM_PATH is unset.
    env = {} if root == Path("/usr") else {"ROCM_PATH": str(root)}
    return Toolkit(short, description, targets, options, env, root, directories, data)


def _vulkan(prefix: Path | None) -> Toolkit:
    roots = [prefix] if prefix else [*_from_environment("VULKAN_SDK"), Path("/usr/local"), Path("/usr")]
    glslc = _first([*(root / "bin/glslc" for root in roots), *([] if prefix else _on_path("glslc"))], "glslc")
    header = _first((root / "include/vulkan/vulkan_core.h" for root in roots), "vulkan_core.h")
    spirv = _first((root / "include/spirv/unified1/spirv.hpp" for root in roots), "spirv.hpp")
    found = re.search(r"define VK_HEADER_VERSION ([0-9]+)", header.read_text(errors="replace"))
    if not found or int(found[1]) <= _VULKAN_HEADERS_TOO_OLD:
        raise ToolkitAbsentError(f"the Vulkan headers in {header.parent} are too old")
    directories = _library_directories(header.parents[2])
    options: Options = {
        "Vulkan_GLSLC_EXECUTABLE": str(glslc),
        "Vulkan_INCLUDE_DIR": str(header.parents[1]),
        "Vulkan_LIBRARY": str(_first((directory / "libvulkan.so" for directory in directories), "libvulkan.so")),
        "CMAKE_PREFIX_PATH": str(spirv.parents[3]),
    }
    compiler = run([glslc, "--version"]).stdout.partition("\n")[0]
    return Toolkit(description=f"{compiler}, Vulkan headers {found[1]}", options=options)


_FINDERS: dict[str, Callable[[Path | None], Toolkit]] = {"cuda": _cuda, "rocm": _rocm, "vulkan": _vulkan}


def find_toolkit(runtime: str, prefix: Path | None) -> Toolkit:
    """A runtime with no finder, such as Metal, needs only the platform's compilers."""
    return _FINDERS[runtime](prefix) if runtime in _FINDERS else Toolkit()
