"""GPU toolkits in their vendors' layouts: real device compilers, with tiny libraries in place of gigabytes."""

import shutil

from support.tools import compile_c, need
from variantkit.config.project import Project


def program(path, command, first=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\n{first}exec {command} "$@"\n')
    path.chmod(0o755)


def text(path, content="text"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def library(root, soname, *needs, source=""):
    """With its unversioned link, and linked to the others that it `needs`."""
    links = ["-Wl,--no-as-needed", *(root / "lib" / name for name in needs)]
    compile_c(root / "lib" / soname, source, "-shared", "-fPIC", f"-Wl,-soname,{soname}", *links)
    if not soname.endswith(".so"):
        (root / "lib" / f"{soname.partition('.')[0]}.so").symlink_to(soname)


def cuda(root):
    need("nvcc")
    program(root / "bin/nvcc", shutil.which("nvcc"))
    for soname, *needs in (["libcudart.so.12"], ["libcublasLt.so.12"], ["libcublas.so.12", "libcublasLt.so.12"]):
        library(root, soname, *needs)
    text(root / "EULA.txt")
    return {"CUDACXX": root / "bin/nvcc"}


def need_hip_compiler():
    need("clang-19", "ld.lld-19", "clang-offload-bundler-19")


def rocm(root, targets=("gfx1030", "gfx1100")):
    """AMD's classic layout."""
    need_hip_compiler()
    program(root / "llvm/bin/clang++", "clang-19")
    numbers = {"MAJOR": 6, "MINOR": 4, "PATCH": 1}
    text(root / "include/hip/hip_version.h", "".join(f"#define HIP_VERSION_{k} {v}\n" for k, v in numbers.items()))
    chain = ["libamd_comgr.so.3", "libamdhip64.so.6", "librocblas.so.4", "libhipblas.so.2"]
    for place, soname in enumerate(chain):
        library(root, soname, *chain[1:place])
        text(root / "share/doc" / soname[3:].partition(".")[0] / "LICENSE.md")
    for name in ("TensileLibrary_fallback.dat", *(f"TensileLibrary_lazy_{gfx}.dat" for gfx in targets)):
        text(root / "lib/rocblas/library" / name)
    return {"ROCM_PATH": root}


def oneapi(root):
    """Its compilers are the host's, and its SPIR-V comes from glslc."""
    need("glslc")
    own, mkl = root / "compiler/latest", root / "mkl/latest"
    for name, compiler in (("icx", "cc"), ("icpx", "c++")):
        program(own / "bin" / name, compiler, first='[ "$1" != --version ] || exec echo "oneAPI Compiler 2025.3.2"\n')
    (mkl / "lib/cmake/mkl").mkdir(parents=True)
    policy = Project.load().variants.runtimes["sycl"]
    for name in (*policy.libraries, *policy.dlopened):
        library(mkl, name)
    text(root / "licensing/latest/license.htm")
    return {"ONEAPI_ROOT": root}
