"""Finds nvcc and cuBLAS, and reads the fatbins in `.nv_fatbin`."""

import os
import re
import shlex
import struct
from collections.abc import Sequence
from pathlib import Path

from variantkit.binaries.sections import DeviceCode, Region, Sections
from variantkit.errors import CorruptError
from variantkit.model.base import Options
from variantkit.model.policy.runtimes import Runtime
from variantkit.runtimes.cuda.rules import ALL, PTX, CudaRules
from variantkit.runtimes.support import (
    WHEEL_PACKAGES,
    RuntimeSupport,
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
        compiler_version=version[2],
        description=f"CUDA {version[2]}",
        targets=frozenset([*(f"sm{number}" for number in architectures), PTX, ALL]),
        options={"CMAKE_CUDA_COMPILER": str(nvcc)},
        env={"CPATH": os.pathsep.join(map(str, includes))} if includes else {},
        root=root,
        library_directories=directories,
        language="CUDA",
    )


_FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)
_FATBIN_HEADER = struct.Struct("<4sHHQ")
_FATBIN_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_CODE_KINDS = {1: "compute", 2: "sm"}
_SUFFIX_FLAGS = {0x100000: "a", 0x200000: "f"}
_NOT_PADDING = re.compile(rb"[^\0]")


def _read_entries(region: Region, start: int, end: int, code: DeviceCode) -> None:
    targets = set()
    while start < end:
        fields = _FATBIN_ENTRY.unpack(region.read(start, _FATBIN_ENTRY.size))
        kind, header_size, payload_size, minor, major, architecture, flags = fields
        start += header_size + payload_size
        if header_size < _FATBIN_ENTRY.size or start > end:
            raise CorruptError("a CUDA fatbin entry has a bad size")
        if kind not in _CODE_KINDS:
            continue
        if architecture not in range(10, 10_000):
            raise CorruptError("a CUDA fatbin entry has a bad architecture")
        suffix = next((letter for flag, letter in _SUFFIX_FLAGS.items() if flags & flag), "")
        targets.add(f"{_CODE_KINDS[kind]}_{architecture}{suffix}")
        if _CODE_KINDS[kind] == "compute":
            code.versions.add(f"{major}.{minor}")
    code.add(targets)


def read_code(sections: Sections) -> DeviceCode:
    code = DeviceCode()
    for region in sections.named(".nv_fatbin"):
        end = 0
        while (start := region.find(_NOT_PADDING, end)) is not None:
            magic, _, header_size, size = _FATBIN_HEADER.unpack(region.read(start, _FATBIN_HEADER.size))
            end = start + header_size + size
            if magic != _FATBIN_MAGIC or header_size < _FATBIN_HEADER.size or end > region.size:
                raise CorruptError("a CUDA fatbin has a bad header")
            _read_entries(region, start + header_size, end, code)
    return code


SUPPORT = RuntimeSupport(CudaRules, read_code, find_toolkit)
