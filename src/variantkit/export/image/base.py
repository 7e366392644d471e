"""What a base image offers a program, and whether an engine can start on it."""

import posixpath
import re
import stat
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from variantkit.errors import NothingFitsError
from variantkit.host.facts import libstdcxx_version
from variantkit.model.base import newest
from variantkit.model.host import Cpu, Host, Libc
from variantkit.model.policy.variants import Variants, matches_any
from variantkit.model.release.part import Part, Requirements
from variantkit.model.target import LINUX
from variantkit.oci.image.filesystem import FileTree, ImageFiles
from variantkit.select.host_fit import host_refusal

SHELL = "/bin/sh"
_CACHE = "/etc/ld.so.cache"
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER = struct.Struct("<20xI24x")
_CACHE_ENTRY = struct.Struct("<iII12x")
_MAX_CACHE_ENTRIES = 100_000
_MAX_PATH = 4096
_GLIBC_BANNER = re.compile(rb"GNU C Library [^\0\n]{0,200}release version ([0-9]{1,4}\.[0-9]{1,4})")
_GLIBC_SYMBOLS = re.compile(rb"GLIBC_([0-9]{1,4}(?:\.[0-9]{1,4}){1,2})\0")


_CACHE_FLAGS = {"x86_64": 0x0303, "aarch64": 0x0A03}
"""How ld.so.cache marks each architecture's libraries."""


def cached_libraries(cache: bytes, flags: int) -> dict[str, str]:
    """From ld.so.cache, the path that each name leads to. The loader ignores a damaged cache, and so does this."""
    # Before glibc 2.32, a table in an older format came first.
    start = cache.find(_CACHE_MAGIC)
    table = cache[start:]
    if start < 0 or len(table) < _CACHE_HEADER.size:
        return {}
    [count] = _CACHE_HEADER.unpack_from(table)
    end = _CACHE_HEADER.size + count * _CACHE_ENTRY.size
    if count > _MAX_CACHE_ENTRIES or end > len(table):
        return {}

    def text(offset: int) -> str:
        return table[offset : offset + _MAX_PATH].partition(b"\0")[0].decode(errors="replace")

    paths: dict[str, str] = {}
    for entry_flags, name, path in _CACHE_ENTRY.iter_unpack(table[_CACHE_HEADER.size : end]):
        if entry_flags == flags:
            paths.setdefault(text(name), text(path))
    return paths


@dataclass(frozen=True)
class Libraries:
    """Finds one where the image's dynamic loader would."""

    tree: FileTree
    architecture: str
    variables: Mapping[str, str]
    cached: Mapping[str, str]

    def find(self, name: str) -> str | None:
        multiarch = f"{self.architecture}-linux-gnu"
        named = [folder for folder in self.variables.get("LD_LIBRARY_PATH", "").split(":") if folder.startswith("/")]
        usual = [f"{top}/{folder}" for folder in (f"lib/{multiarch}", "lib64", "lib") for top in ("", "/usr")]
        paths = [
            *(posixpath.join(folder, name) for folder in named),
            *([self.cached[name]] if name in self.cached else []),
            *(posixpath.join(folder, name) for folder in usual),
        ]
        return next(filter(self.tree.file, paths), None)


@dataclass(frozen=True)
class BaseSystem:
    libraries: Libraries
    libcs: tuple[Libc, ...]
    """Some images have both."""
    libstdcxx: str | None

    @property
    def has_shell(self) -> bool:
        shell = self.libraries.tree.file(SHELL)
        return bool(shell and shell.mode & stat.S_IXOTH)

    @property
    def lacking_loader(self) -> str | None:
        """The one that every program built for glibc names."""
        loader = LINUX.glibc_loaders[self.libraries.architecture]
        return None if self.libraries.tree.file(loader) else loader


def glibc_version(library: bytes) -> str | None:
    """The banner is exact, while a release that adds no symbol looks like the one before it."""
    if banner := _GLIBC_BANNER.search(library):
        return banner[1].decode()
    return newest(version.decode() for version in _GLIBC_SYMBOLS.findall(library))


def read_base_system(files: ImageFiles, platform: str, variables: Mapping[str, str]) -> BaseSystem:
    architecture = platform.partition("/")[2]
    cached = cached_libraries(files.read([_CACHE]).get(_CACHE, b""), _CACHE_FLAGS[architecture])
    libraries = Libraries(files.tree, architecture, variables, cached)
    libc_path, libstdcxx_path = libraries.find("libc.so.6"), libraries.find("libstdc++.so.6")
    contents = files.read(filter(None, (libc_path, libstdcxx_path)))
    libcs = []
    # Alpine's gcompat has a libc.so.6 too, which is not glibc and has no version of it.
    if libc_path and (version := glibc_version(contents[libc_path])):
        libcs.append(Libc(family="glibc", version=version))
    if files.tree.file(f"/lib/ld-musl-{architecture}.so.1"):
        libcs.append(Libc(family="musl"))
    return BaseSystem(libraries, tuple(libcs), libstdcxx_version(contents[libstdcxx_path]) if libstdcxx_path else None)


_OTHER_BASE = "Use a base that has all of it, such as ubuntu:24.04 or debian:13-slim."
_OLDER_PARTS = "Or export parts that need less: those of a release, or of --toolchain portable."


def _system_refusals(base: BaseSystem, needs: Requirements, subject: str) -> Iterator[str]:
    """The host check stops at the first fault, so each library is asked about by itself."""
    libc = next((each for each in base.libcs if each.family == needs.libc), next(iter(base.libcs), None))
    machine = {"os": "linux", "arch": base.libraries.architecture, "cpu": Cpu(flags=())}
    host = Host.model_validate(machine | {"libc": libc, "libstdcxx": base.libstdcxx})
    for asked in (Requirements(libc=needs.libc, glibc=needs.glibc), Requirements(libstdcxx=needs.libstdcxx)):
        if refusal := host_refusal(asked, host, subject, "the base"):
            yield refusal.reason
    # To the host check, what is not known refuses nothing. Here it is known to be absent.
    if needs.libc and libc is None:
        yield f"{subject} needs {' '.join(filter(None, (needs.libc, needs.glibc)))}, and the base has no C library"
    if needs.libstdcxx and base.libstdcxx is None:
        yield f"{subject} needs libstdc++ {needs.libstdcxx}, and the base has none"
    if libc and needs.libc == libc.family == "glibc" and base.lacking_loader:
        yield f"{subject} needs the dynamic loader {base.lacking_loader}, which the base lacks"


def _refuse(name: str, reasons: Sequence[str], hint: str) -> None:
    if reasons:
        raise NothingFitsError("\n  ".join([f"{name} cannot be the base, so nothing was written:", *reasons]), hint)


def require_fit(base: BaseSystem, name: str, needs: Requirements, engine: str) -> None:
    reasons = list(_system_refusals(base, needs, engine))
    if not base.has_shell:
        reasons.append(f"run.sh needs {SHELL}, which the base lacks")
    has_glibc = any(libc.family == "glibc" for libc in base.libcs)
    may_be_too_old = has_glibc and base.libstdcxx and base.has_shell
    _refuse(name, reasons, f"{_OTHER_BASE} {_OLDER_PARTS}" if may_be_too_old else _OTHER_BASE)


def require_linked(base: BaseSystem, name: str, linked: Collection[str], variants: Variants) -> list[str]:
    """`linked` is what the engine's files need and do not bring. Returns those of the rest that the base lacks.

    Only the C and C++ runtimes are certain to be needed, and drivers are not the base's to have.
    """
    lacking = [each for each in sorted(linked) if each not in variants.audit.drivers and not base.libraries.find(each)]
    essential = [each for each in lacking if matches_any(each, variants.audit.system_libraries)]
    _refuse(name, [f"it lacks {', '.join(essential)}"] if essential else [], _OTHER_BASE)
    return lacking


def gpu_warnings(base: BaseSystem, gpus: Iterable[Part], variants: Variants) -> Iterator[str]:
    for runtime in dict.fromkeys(gpu.runtime for gpu in gpus):
        if policy := variants.runtimes.get(runtime or ""):
            for library, remedy in policy.container.base_libraries.items():
                if not base.libraries.find(library):
                    yield f"The base lacks {library}, so {policy.title} will find no GPU. Use a base with {remedy}."
