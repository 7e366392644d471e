"""Finds HIP's compiler and ROCm's libraries, in AMD's layouts and the distributions', and reads offload bundles."""

import re
import shlex
import struct
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import zstandard

from variantkit.binaries.sections import DeviceCode, Region, Sections
from variantkit.errors import CorruptError
from variantkit.model.base import NAME_PATTERN, Options, is_older, version_key
from variantkit.model.policy.runtimes import Runtime
from variantkit.runtimes.rocm.data import kernel_packs, rocblas_files, rocblas_targets
from variantkit.runtimes.rocm.rules import KERNEL_PACKS, RocmRules
from variantkit.runtimes.support import (
    WHEEL_PACKAGES,
    RuntimeSupport,
    Toolkit,
    ToolkitAbsentError,
    first_existing,
    from_environment,
    library_directories,
    version_line,
)
from variantkit.system.files import CHUNK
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
        # share/doc/NOTICES.txt looks like the whole toolkit's, and is GDB's.
        return [
            file for name in {stem, _COMPONENTS.get(stem, stem)} for file in root.glob(f"share/doc/{name}/LICENSE*")
        ]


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


_BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED_MAGIC = b"CCOB"
_COMPRESSED_HEADERS = {1: (20, None), 2: (24, "<I"), 3: (32, "<Q")}
_BUNDLE_START = re.compile(_BUNDLE_MAGIC + b"|" + _COMPRESSED_MAGIC + rb"[\x01-\x03]\0[\0\x01]\0")
_DIRECTORY_BYTES = 1 << 15


def _bundle_directory(bundle: bytes) -> tuple[set[str], int]:
    """The gfx targets of a plain bundle, and its length."""
    if not bundle.startswith(_BUNDLE_MAGIC):
        raise CorruptError("a HIP bundle has a bad header")
    (count,) = struct.unpack_from("<Q", bundle, len(_BUNDLE_MAGIC))
    targets, end, position = set(), 0, len(_BUNDLE_MAGIC) + 8
    for _ in range(count):
        offset, size, id_size = struct.unpack_from("<QQQ", bundle, position)
        position += 24 + id_size
        end = max(end, offset + size)
        found = re.search(rb"amdgcn.*?-(gfx[^:]+)", bundle[position - id_size : position])
        if found and size and re.fullmatch(NAME_PATTERN, target := found[1].decode(errors="replace")):
            targets.add(target)
    return targets, max(end, position)


def _compressed_bundle(region: Region, start: int) -> tuple[set[str], int]:
    version, method = struct.unpack("<HH", region.read(start + 4, 4))
    header_size, size_format = _COMPRESSED_HEADERS[version]
    length = struct.unpack_from(size_format, region.read(start + 8, 8))[0] if size_format else header_size
    # The directory comes first, so the start of the payload is enough.
    payload = region.peek(start + header_size, CHUNK // 4)
    try:
        if method == 0:
            directory = zlib.decompressobj().decompress(payload, _DIRECTORY_BYTES)
        else:
            directory = zstandard.ZstdDecompressor().stream_reader(payload).read(_DIRECTORY_BYTES)
    except (zlib.error, zstandard.ZstdError) as error:
        raise CorruptError(f"a HIP bundle does not decompress: {error}") from None
    return _bundle_directory(directory)[0], max(length, header_size)


def read_code(sections: Sections) -> DeviceCode:
    code = DeviceCode()
    for region in sections.named(".hip_fatbin"):
        end = 0
        while (start := region.find(_BUNDLE_START, end)) is not None:
            head = region.peek(start, _DIRECTORY_BYTES)
            is_compressed = head.startswith(_COMPRESSED_MAGIC)
            targets, length = _compressed_bundle(region, start) if is_compressed else _bundle_directory(head)
            end = start + length
            if end > region.size:
                raise CorruptError("a HIP bundle reaches past its section")
            code.add(targets)
    return code


SUPPORT = RuntimeSupport(RocmRules, read_code, find_toolkit, folders=(KERNEL_PACKS,))
