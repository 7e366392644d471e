"""Finds HIP's compiler, hipBLAS and rocBLAS's kernel data, in AMD's layouts and the distributions'."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.model.base import Options, is_older, version_key
from variantkit.model.policy.runtimes import Runtime
from variantkit.runtimes.rocm.data import kernel_packs, rocblas_files, rocblas_targets
from variantkit.runtimes.toolkit import (
    WHEEL_PACKAGES,
    Toolkit,
    ToolkitAbsentError,
    first_existing,
    from_environment,
    library_directories,
    version_line,
)
from variantkit.system.processes import run

_VERSION_HEADER = "include/hip/hip_version.h"
_SYSTEM = Path("/usr")
_WHEEL_ROOT = "_rocm_sdk_devel"
# The folders of share/doc that are not named after their library.
_COMPONENTS = {"amdhip64": "hip", "hiprtc": "hip", "hsa-runtime64": "rocr"}


@dataclass(frozen=True, kw_only=True)
class RocmToolkit(Toolkit):
    root: Path
    rocblas_data: Path

    def host_code_options(self, cxx: Path, cflags: Sequence[str]) -> Options:
        # Another sysroot would hide a distribution's own HIP.
        sysroot = [] if self.root == _SYSTEM else _same_c_libraries(cxx)
        return {"CMAKE_HIP_FLAGS": shlex.join([*cflags, *sysroot])}

    def shared_data(self) -> dict[str, Path]:
        return rocblas_files(self.rocblas_data, None)

    def target_data(self, target: str, libraries: Iterable[Path]) -> dict[str, Path]:
        return rocblas_files(self.rocblas_data, target) | kernel_packs(libraries, target)

    def licenses(self, library: Path) -> list[Path]:
        root = self.root.resolve()
        # The wheels' root links to libraries in the folders beside it.
        if not library.is_relative_to(root.parent if root.name == _WHEEL_ROOT else root):
            return []
        stem = library.name.removeprefix("lib").partition(".")[0]
        own = [file for name in {stem, _COMPONENTS.get(stem, stem)} for file in root.glob(f"share/doc/{name}/LICENSE*")]
        return own or list(root.glob("share/doc/NOTICES.txt"))


def _same_c_libraries(cxx: Path) -> list[str]:
    """Left alone, clang takes the host's headers and libstdc++, which a machine with a fetched compiler may lack."""
    sysroot = run([cxx, "-print-sysroot"]).stdout.strip()
    if sysroot in ("", "/"):
        return []
    libgcc = Path(run([cxx, "-print-libgcc-file-name"]).stdout.strip())
    return [f"--sysroot={Path(sysroot).resolve()}", f"--gcc-install-dir={libgcc.parent.resolve()}"]


def _newest_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: version_key(path.name), reverse=True)


def _hip_version(root: Path) -> str:
    header = (root / _VERSION_HEADER).read_text(errors="replace")
    return ".".join(re.findall(r"define HIP_VERSION_(?:MAJOR|MINOR|PATCH) +([0-9]+)", header))


def _release(root: Path, hip_version: str) -> str:
    """HIP's own version is not the release's: ROCm 10.0 has HIP 7.15."""
    stated = (file.read_text(errors="replace") for file in root.glob(".info/version"))
    numbers = re.findall(r"[0-9]+", next(stated, "")) or hip_version.split(".")
    return ".".join(numbers[:2])


def _compiler(root: Path) -> Path:
    own = [root / folder / "bin/clang++" for folder in ("lib/llvm", "llvm", "lib64/rocm/llvm")]
    # Debian has several clangs, and ROCm's device libraries for only one.
    versioned = _newest_first(root.glob("bin/clang++-[0-9]*"))
    equipped = [each for each in versioned if any(each.resolve().parents[1].glob("lib/clang/*/amdgcn/bitcode"))]
    return first_existing([*own, *equipped, *versioned], "ROCm's clang++")


def _rocblas_data(directories: Sequence[Path]) -> Path:
    """Where it would be, if no GPU's data is installed yet."""
    beside = first_existing((directory / "librocblas.so" for directory in directories), "rocBLAS").resolve().parent
    return next(iter(beside.glob("rocblas/*/library")), beside / "rocblas/library")


def _environment(root: Path) -> dict[str, str]:
    if root == _SYSTEM:
        return {}  # a distribution's clang finds its device libraries only when ROCM_PATH is unset
    bitcode = root / "lib/llvm/amdgcn/bitcode"
    return {"ROCM_PATH": str(root)} | ({"HIP_DEVICE_LIB_PATH": str(bitcode)} if bitcode.is_dir() else {})


def _toolkit_at(root: Path, compiler: Path | None, policy: Runtime) -> RocmToolkit:
    hip_version = _hip_version(root)
    if is_older(hip_version, policy.oldest_toolkit):
        raise ToolkitAbsentError(f"ROCm {hip_version} is older than {policy.oldest_toolkit}")
    compiler = compiler or _compiler(root)
    directories = (*sorted(root.glob("lib/x86_64-linux-gnu")), *library_directories(root))
    first_existing((directory / "libhipblas.so" for directory in directories), "hipBLAS")
    data = _rocblas_data(directories)
    return RocmToolkit(
        version=_release(root, hip_version),
        description=f"HIP {hip_version}, {version_line(compiler)}",
        targets=rocblas_targets(data),
        options={"CMAKE_HIP_COMPILER": str(compiler)},
        env=_environment(root),
        root=root,
        library_directories=directories,
        language="HIP",
        rocblas_data=data,
    )


def _host_roots() -> list[Path]:
    opt = Path("/opt")
    versioned = _newest_first([*opt.glob("rocm/core-[0-9]*"), *opt.glob("rocm-[0-9]*")])
    roots = from_environment("ROCM_PATH") or [opt / "rocm", opt / "rocm/core", *versioned, _SYSTEM]
    return [root.absolute() for root in roots if (root / _VERSION_HEADER).exists()]


def find_toolkit(prefix: Path | None, policy: Runtime) -> Toolkit:
    if prefix and (fetched := prefix / WHEEL_PACKAGES / _WHEEL_ROOT / _VERSION_HEADER).exists():
        return _toolkit_at(fetched.parents[2], None, policy)
    named_compiler = next(filter(Path.exists, from_environment("HIPCXX")), None)
    faults = []
    for root in _host_roots():
        try:
            return _toolkit_at(root, named_compiler, policy)
        except ToolkitAbsentError as fault:
            faults.append(fault)
    raise faults[0] if faults else ToolkitAbsentError("HIP was not found")
