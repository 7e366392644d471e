"""The wheel's loader and self-test, and whether binaries that were built elsewhere can work with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.audit.tree import read_binaries
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import BASE, REGISTRY, stem
from variantkit.host.probe import native_file
from variantkit.model.base import some_of
from variantkit.model.release.part import SELFTEST

DISPLACED = "libvariantkit-packed-ggml"
"""What the package's libggml is called once the loader has its name. build/native/probe/CMakeLists.txt links it."""
ENTRY_POINT = "ggml_backend_load_all"


@dataclass(frozen=True)
class PrebuiltLoader:
    library: Path
    self_test: Path
    displaced_name: str
    binaries: tuple[Binary, ...]
    """The library and the self-test, once for each platform that they hold."""

    @classmethod
    def of_wheel(cls) -> "PrebuiltLoader":
        self_test = native_file(f"packed/{SELFTEST}")
        by_stem = {stem(path.name): path for path in self_test.parent.iterdir()}
        files = (by_stem[REGISTRY], self_test)
        binaries = (each for path in files for each in read_binaries(path, path.name, disassemble=False))
        return cls(*files, by_stem[DISPLACED].name, tuple(binaries))

    def obstacle(self, core: Sequence[Binary]) -> str | None:
        """Returns why a core of these binaries could not be tested or would bypass the loader, or None."""
        registries = [each for each in core if stem(each.name) in (REGISTRY, DISPLACED)]
        if not registries:
            return "they have no libggml"
        if own := [each.name for each in core if each not in registries and ENTRY_POINT in each.exports]:
            return f"a copy of ggml's loader is compiled into {some_of(own)}"
        if any(each.defined_versions for each in registries):
            return "their libggml has versioned symbols"
        ggml = [*registries, *(each for each in core if stem(each.name) == BASE)]
        called = {name for each in self.binaries for name in each.imports if name.startswith("ggml_")} - {ENTRY_POINT}
        lacking = called.difference(*(each.exports for each in ggml))
        return f"their ggml has no {some_of(sorted(lacking))}" if lacking else None
