"""Stand-ins for ROCm as AMD and the distributions lay it out: tiny libraries, and a real HIP compiler."""

import hashlib
import os
import shutil
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import tomlkit

from support import engines, toolkits
from support.toolkits import program, text
from support.tools import REPOSITORY, compile_c, run

VERSION = "10.0.0"
TARGETS = ("gfx1030", "gfx1151")
CORE, LIBRARIES, DEVEL = "_rocm_sdk_core", "_rocm_sdk_libraries", "_rocm_sdk_devel"
_PACK_REFERENCE = """
__attribute__((section(".rocm_kpack_ref"), used)) static const char reference[] =
    "\\x81\\xb2" "kpack_search_paths" "\\x91\\xd9\\x22" "../.kpack/blas_lib_@GFXARCH@.kpack";
"""


def distribution(root, libraries, data, compiler):
    """The classic tree, moved to where a distribution puts each piece."""
    toolkits.rocm(root / "classic")
    for old, new in (
        ("lib/rocblas/library", data),
        ("llvm/bin/clang++", compiler),
        ("include", "include"),
        *((f"lib/{file.name}", f"{libraries}/{file.name}") for file in (root / "classic/lib").glob("*.so*")),
    ):
        (root / new).parent.mkdir(parents=True, exist_ok=True)
        (root / "classic" / old).rename(root / new)
    shutil.rmtree(root / "classic")
    return root


def _library(path, *needs, rpath="", source=""):
    # Which of the two tags it is, as in AMD's tarball and its wheels.
    tags = "--disable-new-dtags" if "_rocm_sdk" in rpath else "--enable-new-dtags"
    search = [f"-Wl,{tags},-rpath,{rpath}"] if rpath else []
    links = ["-Wl,--no-as-needed", *needs]
    return compile_c(path, source, "-shared", "-fPIC", f"-Wl,-soname,{path.name}", *search, *links)


def _runtime(core, libraries):
    """One folder in the tarball, and two in the wheels."""
    zlib = _library(core / "lib/rocm_sysdeps/lib/librocm_sysdeps_z.so.1")
    llvm = _library(core / "lib/llvm/lib/libLLVM.so.23.0", zlib, rpath="${ORIGIN}/../../rocm_sysdeps/lib")
    _library(core / "lib/libamd_comgr.so.3", llvm, rpath="$ORIGIN/llvm/lib")
    hip = _library(core / "lib/libamdhip64.so.7")
    to_core = f"$ORIGIN:$ORIGIN/../../{core.name}/lib"
    rocblas = _library(libraries / "lib/librocblas.so.5", hip, rpath=to_core, source=_PACK_REFERENCE)
    _library(libraries / "lib/libhipblas.so.3", rocblas, rpath=to_core)
    program(core / "lib/llvm/bin/clang++", "clang-19")
    text(core / ".info/version", f"{VERSION}\n")


def _development(root):
    numbers = {"MAJOR": 7, "MINOR": 15, "PATCH": 0}
    text(root / "include/hip/hip_version.h", "".join(f"#define HIP_VERSION_{k} {v}\n" for k, v in numbers.items()))
    for name in ("hip/LICENSE.md", "rocblas/LICENSE.md", "NOTICES.txt"):
        text(root / "share/doc" / name)
    for library in list(root.glob("lib/*.so.*")):
        library.with_suffix("").symlink_to(library.name)


def _device(root, gfx):
    pack = root / f".kpack/blas_lib_{gfx}.kpack"
    pack.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-x", "hip", "-c", "-nogpulib", "-nogpuinc", "--cuda-device-only", f"--offload-arch={gfx}"]
    run("clang-19", *flags, engines.HERE / "standin/gpu/kernel.cu", "-o", pack)
    text(root / f".kpack/fft_lib_{gfx}.kpack")
    # AMD gives some targets a subfolder, and others none.
    text(root / "lib/rocblas/library" / (gfx if gfx == "gfx1151" else "") / f"TensileLibrary_lazy_{gfx}.dat")


def current(root):
    """AMD's tarball and native packages."""
    toolkits.need_hip_compiler()
    _runtime(root, root)
    _development(root)
    for gfx in TARGETS:
        _device(root, gfx)
    return root


def _files(root):
    return sorted(path for path in root.rglob("*") if not path.is_dir())


def _wheel(index, project, tree):
    """Like AMD's, its index states no digest."""
    stem = f"{project.replace('-', '_')}-{VERSION}"
    wheel = index / project / f"{stem}-py3-none-linux_x86_64.whl"
    text(wheel.with_name("index.html"), f'<a href="{wheel.name}">{wheel.name}</a>')
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(f"{stem}.dist-info/METADATA", f"Name: {project}\nVersion: {VERSION}\n")
        for file in _files(tree):
            archive.write(file, file.relative_to(tree))
    return {wheel.name: hashlib.sha256(wheel.read_bytes()).hexdigest()}


def wheels(index, scratch):
    """Writes them under `index`, and returns their digests by name."""
    toolkits.need_hip_compiler()
    core, libraries, devel = scratch / "core" / CORE, scratch / "libraries" / LIBRARIES, scratch / DEVEL
    _runtime(core, libraries)
    for package in (core, libraries):
        for file in _files(package):
            link = devel / file.relative_to(package)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(scratch / file.relative_to(package.parent), link.parent))
    _development(devel)
    text(scratch / "devel/rocm_sdk_devel/__init__.py", "raise SystemExit('never run')")
    with tarfile.open(scratch / "devel/rocm_sdk_devel/_devel.tar", "w") as tar:
        tar.add(devel, DEVEL)
    digests = {}
    for name in ("core", "libraries", "devel"):
        digests |= _wheel(index, f"rocm-sdk-{name}", scratch / name)
    for gfx in TARGETS:
        _device(scratch / gfx / LIBRARIES, gfx)
        digests |= _wheel(index, f"rocm-sdk-device-{gfx}", scratch / gfx)
    return digests


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.asked.append(self.path)


@contextmanager
def served(index):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=index)) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def amd_toolchain(project, digests):
    """Portable's own table for ROCm, with this machine's compilers and the stand-ins' digests."""
    portable = tomlkit.parse((REPOSITORY / "build/toolchains/portable.toml").read_text()).unwrap()
    compilers = {"runner": "any", "cc": shutil.which("cc"), "cxx": shutil.which("c++")}
    table = portable["runtimes"]["rocm"] | {"sha256": digests, "index": "http://127.0.0.1:9/"}
    definition = {"format": 1, "name": "amd", "platforms": {"linux/x86_64": compilers}, "runtimes": {"rocm": table}}
    (project / "build/toolchains").mkdir(parents=True)
    (project / "recipes").mkdir(exist_ok=True)
    text(project / "AMD.txt")
    with (project / "variants.toml").open("a") as variants:
        variants.write(
            '[runtimes.rocm]\nlicenses = { "lib[!ar]*" = "AMD.txt", "libamd_*" = "AMD.txt", "librocm_*" = "AMD.txt" }\n'
        )
    (project / "build/toolchains/amd.toml").write_text(tomlkit.dumps(definition))
    return project
