"""Finds icpx and oneMKL, in conda's and pip's layout or in Intel's, and reads the SPIR-V that icpx links in."""

import re
from pathlib import Path

from variantkit.binaries.sections import DeviceCode, Sections, spirv_modules
from variantkit.model.base import Options, is_older
from variantkit.model.policy.runtimes import Runtime
from variantkit.runtimes.support import (
    RuntimeSupport,
    Toolkit,
    ToolkitAbsentError,
    first_existing,
    from_environment,
    on_path,
    version_line,
)
from variantkit.runtimes.sycl.rules import SyclRules
from variantkit.system.machine import SYSTEM

_CONDA_TARGET = "x86_64-conda-linux-gnu"
# whisper's name for the option, and llama's.
_DIRECT_LEVEL_ZERO = ("GGML_SYCL_SUPPORT_LEVEL_ZERO", "GGML_SYCL_SUPPORT_LEVEL_ZERO_API")


def _find_compiler(prefix: Path | None) -> Path:
    if prefix:
        return first_existing([prefix / "bin/icpx"], "icpx")
    places = ("compiler/latest/bin/icpx", "bin/icpx")
    named = [root / place for root in from_environment("ONEAPI_ROOT") for place in places]
    return first_existing([*named, *on_path("icpx"), Path("/opt/intel/oneapi", places[0])], "icpx")


def _sysroot_flags(root: Path) -> tuple[str, ...]:
    """Left alone, conda's icpx takes the host's C and C++ libraries, not those beside it."""
    sysroot = root / _CONDA_TARGET / "sysroot"
    return (f"--gcc-toolchain={root}", f"--sysroot={sysroot}", f"--target={_CONDA_TARGET}") if sysroot.is_dir() else ()


def find_toolkit(prefix: Path | None, policy: Runtime) -> Toolkit:
    cxx = _find_compiler(prefix)
    description = version_line(cxx)
    version = re.search(r"[0-9]{4}\.[0-9]+", description)
    if not version or is_older(version[0], policy.oldest_toolkit):
        raise ToolkitAbsentError(f"{cxx} is not of oneAPI {policy.oldest_toolkit} or later")
    own = cxx.parents[1]
    root = own.parents[1] if own.parent.name == "compiler" else own
    trees = [own, *(root / component / "latest" for component in ("mkl", "umf", "tcm"))]
    mkl = first_existing((tree / "lib/cmake/mkl" for tree in trees), "oneMKL")
    has_headers = any((tree / "include/level_zero/ze_api.h").exists() for tree in (own, prefix or Path("/usr")))
    options: Options = {
        "MKL_DIR": str(mkl),
        "MKL_THREADING": "sequential",  # its threads would need TBB, and do nothing for a GPU
        "MKL_SYCL_THREADING": "sequential",
        "CMAKE_FIND_PACKAGE_TARGETS_GLOBAL": True,  # for native/part.cmake
    }
    directories = [*(tree / "lib" for tree in trees), *SYSTEM.library_directories()]
    return Toolkit(
        version=version[0],
        description=description,
        options=options | dict.fromkeys(_DIRECT_LEVEL_ZERO, has_headers),
        env={"ONEAPI_ROOT": str(root)},
        root=root,
        library_directories=tuple(filter(Path.is_dir, directories)),
        compilers=(first_existing([cxx.with_name("icx")], "icx"), cxx),
        cflags=_sysroot_flags(own),
    )


def read_code(sections: Sections) -> DeviceCode:
    return spirv_modules(sections.named("__CLANG_OFFLOAD_BUNDLE__sycl-*"))


SUPPORT = RuntimeSupport(SyclRules, read_code, find_toolkit)
