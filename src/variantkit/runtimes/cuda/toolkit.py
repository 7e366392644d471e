"""Finds nvcc and cuBLAS."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from variantkit.model.base import Options
from variantkit.model.policy.runtimes import Runtime
from variantkit.runtimes.cuda.rules import ALL, PTX
from variantkit.runtimes.toolkit import (
    WHEEL_PACKAGES,
    Toolkit,
    ToolkitAbsentError,
    first_existing,
    from_environment,
    library_directories,
    on_path,
)
from variantkit.system.processes import Command, run


class CudaToolkit(Toolkit):
    def trial(self, cxx: Path) -> Command:
        nvcc = str(self.options["CMAKE_CUDA_COMPILER"])
        return [nvcc, "-ccbin", cxx, "-x", "cu", "--cuda", os.devnull, "-o", os.devnull]

    def host_code_env(self, cxx: Path) -> dict[str, str]:
        # CMake asks nvcc where its headers are, and nvcc answers only if it finds a compiler.
        return {"NVCC_CCBIN": str(cxx)}

    def host_code_options(self, cxx: Path, cflags: Sequence[str]) -> Options:
        return {
            "CMAKE_CUDA_HOST_COMPILER": str(cxx),
            "CMAKE_CUDA_FLAGS": shlex.join(f"-Xcompiler={flag}" for flag in cflags),
        }


def _candidates() -> list[Path]:
    in_roots = [root / "bin/nvcc" for root in from_environment("CUDA_HOME", "CUDA_PATH")]
    return [*from_environment("CUDACXX"), *in_roots, *on_path("nvcc"), Path("/usr/local/cuda/bin/nvcc")]


def find_toolkit(prefix: Path | None, _policy: Runtime) -> Toolkit:
    nvcc = first_existing([prefix / "bin/nvcc"] if prefix else _candidates(), "nvcc").resolve()
    version = re.search(r"release ([0-9]+\.[0-9]+), V(\S+)", run([nvcc, "--version"]).stdout)
    if not version:
        raise ToolkitAbsentError(f"{nvcc} does not report a version")
    root = nvcc.parent.parent
    directories = library_directories(root)
    first_existing((directory / "libcublas.so" for directory in directories), f"cuBLAS for {nvcc}")
    architectures = re.findall(r"sm_([0-9]+)", run([nvcc, "--list-gpu-code"]).stdout)
    # A toolchain may take some headers from NVIDIA's wheels.
    includes = sorted((prefix / WHEEL_PACKAGES).glob("nvidia/*/include")) if prefix else []
    return CudaToolkit(
        version=version[1],
        description=f"CUDA {version[2]}",
        targets=frozenset([*(f"sm{number}" for number in architectures), PTX, ALL]),
        options={"CMAKE_CUDA_COMPILER": str(nvcc)},
        env={"CPATH": os.pathsep.join(map(str, includes))} if includes else {},
        root=root,
        library_directories=directories,
        language="CUDA",
    )
