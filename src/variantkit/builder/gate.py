"""The audit that every part passes before it is packed. A part whose bytes contradict its name stops here."""

from collections.abc import Iterator
from dataclasses import dataclass

from variantkit.audit.links import Linker, search_path_faults
from variantkit.audit.needs import counted_uses, requirements
from variantkit.audit.tree import Tree
from variantkit.errors import BuildError
from variantkit.model.base import is_older
from variantkit.model.part import SELFTEST, Part, Requirements
from variantkit.model.toolchain import Floor
from variantkit.model.variants import Variants

_ENTRY_POINTS = {"ggml_backend_load_all", "ggml_backend_load_all_from_path"}


@dataclass(frozen=True)
class Gate:
    part: Part
    """As planned."""
    tree: Tree
    linker: Linker
    variants: Variants
    floor: Floor

    def measured(self) -> Requirements:
        found = requirements(self.tree.binaries, self.tree, self.variants, cautious=True)
        if faults := list(self._faults(found)):
            lines = "\n".join(f"  {fault}" for fault in faults[:20])
            raise BuildError(
                f"{self.part.name} failed its audit and was not packed:\n{lines}",
                "Correct the recipe's options or the toolchain. Code behind a run-time check "
                "can be excused under [audit.excuses] in variants.toml.",
            )
        if self.part.kind == "cpu":
            return found.model_copy(update={"cpu_flags": self.part.requires.cpu_flags})
        if self.part.kind == "runtime":
            return found.model_copy(update={"cuda": (), "cuda_toolkit": None})
        return found

    def _faults(self, found: Requirements) -> Iterator[str]:
        yield from (f"{path} is damaged: {reason}" for path, reason in self.tree.unreadable.items())
        for binary in self.tree.binaries:
            if binary.platform != self.part.platform:
                yield f"{binary.path} is for {binary.platform}, not {self.part.platform}"
            yield from self.linker.faults(binary)
        for name, limit in self.floor.model_dump(exclude_none=True).items():
            if is_older(limit, getattr(found, name)):
                yield f"it needs {name} {getattr(found, name)}, and its toolchain promises {limit}"
        yield from (f"rocBLAS has no data for {gfx}" for gfx in self.part.requires.rocblas if gfx not in found.rocblas)
        if self.part.kind != "runtime":
            yield from self._own_code_faults()
        if self.part.kind == "core":
            yield from self._core_faults()
        if self.part.kind == "gpu":
            yield from self._device_code_faults()

    def _own_code_faults(self) -> Iterator[str]:
        for binary in self.tree.binaries:
            yield from search_path_faults(binary)
            for flag, use in counted_uses(binary, self.variants).items():
                if flag not in self.part.requires.cpu_flags:
                    yield f"{binary.path} uses {flag} in {use.function}: {use.instruction}"
            if binary.code and self.part.kind != "gpu":
                yield f"{binary.path} holds {' and '.join(binary.code)} code, which belongs in a ggml module"

    def _core_faults(self) -> Iterator[str]:
        own = [each for each in self.tree.binaries if not each.name.startswith("libggml") and each.name != SELFTEST]
        yield from (f"{each.path} has its own copy of ggml" for each in own if "ggml_init" in each.exports)
        if not any(each.imports & _ENTRY_POINTS for each in own):
            yield "no program calls ggml_backend_load_all, so none would load a module"

    def _device_code_faults(self) -> Iterator[str]:
        runtime, planned = self.part.runtime or "", self.part.requires
        if runtime not in ("cuda", "rocm", "vulkan", "metal"):
            return
        for module in self.tree.binaries:
            if (code := module.code.get(runtime)) is None:
                yield f"{module.path} holds no {runtime} device code; linking the vendor's library is not enough"
                continue
            for target in (*planned.cuda, *planned.rocm):
                if code.targets[target] < code.units:
                    held = ", ".join(sorted(code.targets))
                    yield f"{module.path} has {target} code in {code.targets[target]} of {code.units} units ({held})"
