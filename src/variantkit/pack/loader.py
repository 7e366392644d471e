"""The wheel's loader and self-test, and whether binaries that were built elsewhere can work with them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.audit.tree import read_binaries
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import BASE, REGISTRY, stem
from variantkit.host.probe import native_file
from variantkit.model.base import some_of
from variantkit.model.release.part import LAUNCHER, SELFTEST
from variantkit.model.target import target_system
from variantkit.system.machine import own_platform

DISPLACED = "libvariantkit-packed-ggml"
"""What the package's libggml is called once the loader has its name. build/native/probe/CMakeLists.txt links it."""
ENTRY_POINT = "ggml_backend_load_all"
DLL_EXPORTS = frozenset(
    f"ggml_backend_{name}"
    for name in (
        *("load_all", "load_all_from_path", "load", "unload", "register", "device_register"),
        *("reg_count", "reg_get", "reg_by_name", "dev_count", "dev_get", "dev_by_name", "dev_by_type"),
        *("init_by_name", "init_by_type", "init_best"),
    )
)
"""All that the loader for Windows exports. It is listed here because `pack` also runs where that file is absent."""


@dataclass(frozen=True)
class Obstacle:
    reason: str
    blocks_loader: bool = True
    """If false, the loader would work and only the self-test cannot run."""

    def __str__(self) -> str:
        return self.reason


def _not_forwarded(core: Iterable[Binary]) -> str | None:
    """Where an import names its library, the loader that takes the library's name has to export the symbol."""
    for binary in core:
        for library, symbols in binary.imports_by_library.items():
            if stem(library) == REGISTRY and (lacking := sorted(symbols - DLL_EXPORTS)):
                return f"{binary.name} imports {some_of(lacking)} from {library}, and the loader has no such export"
    return None


@dataclass(frozen=True)
class PrebuiltLoader:
    library: Path
    programs: tuple[Path, ...]
    """The self-test, and the launcher on a system where that is a program."""
    displaced_name: str
    binaries: tuple[Binary, ...]
    """The library and the programs, once for each platform that they hold."""

    @classmethod
    def of_wheel(cls) -> "PrebuiltLoader":
        return cls.in_folder(native_file(f"packed/{target_system(own_platform()).program_file(SELFTEST)}").parent)

    @classmethod
    def in_folder(cls, folder: Path) -> "PrebuiltLoader":
        by_stem = {stem(path.name): path for path in folder.iterdir()}
        programs = tuple(by_stem[name] for name in (SELFTEST, LAUNCHER) if name in by_stem)
        files = (by_stem[REGISTRY], *programs)
        binaries = (each for path in files for each in read_binaries(path, path.name, disassemble=False))
        return cls(by_stem[REGISTRY], programs, by_stem[DISPLACED].name, tuple(binaries))

    def _lacking(self, ggml: Sequence[Binary], *, for_programs: bool) -> Obstacle | None:
        callers = (each for each in self.binaries if each.is_program == for_programs)
        called = {name for each in callers for name in each.imports if name.startswith("ggml_")} - {ENTRY_POINT}
        if not (lacking := sorted(called.difference(*(each.exports for each in ggml)))):
            return None
        caller = "self-test" if for_programs else "loader"
        return Obstacle(
            f"their ggml has no {some_of(lacking)}, which the {caller} calls", blocks_loader=not for_programs
        )

    def obstacle(self, core: Sequence[Binary]) -> Obstacle | None:
        """Why a core of these binaries cannot be given the loader, or cannot be tested.

        A libggml that links its backends is no obstacle. The loader finds them in ggml's registry.
        """
        registries = [each for each in core if stem(each.name) in (REGISTRY, DISPLACED)]
        if not registries:
            return Obstacle("they have no libggml")
        if own := [each.name for each in core if each not in registries and ENTRY_POINT in each.exports]:
            return Obstacle(f"a copy of ggml's loader is compiled into {some_of(own)}")
        if any(each.defined_versions for each in registries):
            return Obstacle("their libggml has versioned symbols")
        if reason := _not_forwarded(core):
            return Obstacle(reason)
        ggml = [*registries, *(each for each in core if stem(each.name) == BASE)]
        return self._lacking(ggml, for_programs=False) or self._lacking(ggml, for_programs=True)

    def renamed_base(self, core: Sequence[Binary]) -> dict[str, str]:
        """If these files import from ggml-base by another name than the core's, that name with the core's."""
        theirs = next((each.soname for each in core if stem(each.name) == BASE), None)
        asked = {name for each in self.binaries for name in each.imports_by_library if stem(name) == BASE}
        return {name: theirs for name in asked if theirs and name != theirs}
