"""Finds HIP's compiler, hipBLAS and rocBLAS's kernel data."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.model.base import Options, is_older, version_key
from variantkit.model.runtime_policy import Runtime
from variantkit.runtimes.rocm.rules import ROCBLAS_INDEX
from variantkit.runtimes.toolkit import (
    Toolkit,
    ToolkitAbsentError,
    first_existing,
    from_environment,
    library_directories,
    version_line,
)

_VERSION_HEADER = "include/hip/hip_version.h"


@dataclass(frozen=True, kw_only=True)
class RocmToolkit(Toolkit):
    rocblas_data: Path

    def host_code_options(self, cxx: Path, cflags: Sequence[str]) -> Options:  # noqa: ARG002
        return {"CMAKE_HIP_FLAGS": shlex.join(cflags)}

    def data_files(self, target: str | None) -> dict[str, Path]:
        files = {}
        for file in filter(Path.is_file, self.rocblas_data.rglob("*")):
            gfx = re.search(r"gfx[0-9a-f]+", file.name)
            if target == (gfx[0] if gfx else None):
                files[f"lib/rocblas/library/{file.relative_to(self.rocblas_data).as_posix()}"] = file
        return files


def _version(root: Path) -> list[str]:
    header = (root / _VERSION_HEADER).read_text(errors="replace")
    return re.findall(r"define HIP_VERSION_(?:MAJOR|MINOR|PATCH) +([0-9]+)", header)


def _compiler(root: Path) -> Path:
    own = [root / "llvm/bin/clang++", root / "lib/llvm/bin/clang++"]
    versioned = sorted(root.glob("bin/clang++-[0-9]*"), key=lambda path: version_key(path.name), reverse=True)
    return first_existing([*from_environment("HIPCXX"), *own, *versioned], "ROCm's clang++")


def _rocblas_data(directories: Sequence[Path]) -> Path:
    folders = (path for each in directories for path in (each / "rocblas/library", *each.glob("rocblas/*/library")))
    return first_existing(folders, "rocBLAS's kernel data")


def find_toolkit(_prefix: Path | None, policy: Runtime) -> Toolkit:
    roots = from_environment("ROCM_PATH") or [Path("/opt/rocm"), Path("/usr")]
    root = first_existing((root / _VERSION_HEADER for root in roots), "HIP").parents[2]
    numbers = _version(root)
    version = ".".join(numbers)
    if is_older(version, policy.oldest_toolkit):
        raise ToolkitAbsentError(f"ROCm {version} is older than {policy.oldest_toolkit}")
    compiler, directories = _compiler(root), library_directories(root)
    first_existing((directory / "libhipblas.so" for directory in directories), "hipBLAS")
    data = _rocblas_data(directories)
    indexes = filter(None, (ROCBLAS_INDEX.fullmatch(path.name) for path in data.rglob("*.dat")))
    return RocmToolkit(
        version=".".join(numbers[:2]),
        description=f"HIP {version}, {version_line(compiler)}",
        targets=frozenset(index[1] for index in indexes),
        options={"CMAKE_HIP_COMPILER": str(compiler)},
        # A distribution's clang finds its device libraries only when ROCM_PATH is unset.
        env={} if root == Path("/usr") else {"ROCM_PATH": str(root)},
        root=root,
        library_directories=directories,
        language="HIP",
        rocblas_data=data,
    )
