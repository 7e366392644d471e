"""The audit that every part passes before it is packed. A part whose bytes contradict its name stops here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from variantkit.audit.faults import said_once
from variantkit.audit.linker import Linker, search_path_faults
from variantkit.audit.needs import counted_uses, requirements
from variantkit.audit.tree import Tree
from variantkit.binaries import x86
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import is_ggml_library
from variantkit.binaries.symbol_versions import newest_needs
from variantkit.errors import BuildError
from variantkit.model.base import is_older
from variantkit.model.policy.toolchain import Floor
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.localai import WORKER
from variantkit.model.release.part import LAUNCHER, OWN_PROGRAMS, Part, Requirements
from variantkit.runtimes import rules_for

PREBUILT = "foreign"
"""The toolchain of parts that were built elsewhere."""
_ENTRY_POINTS = {"ggml_backend_load_all", "ggml_backend_load_all_from_path"}
_FAULTS_SHOWN = 20
_PREBUILT_HINT = (
    "Rebuild those files or leave them out with --exclude. Give a missing library as another path, "
    "or pass --host-library NAME if every host has it."
)
_RECIPE_HINT = (
    "Correct the recipe's options or the toolchain. Code behind a run-time check "
    "can be excused under [audit.excuses] in variants.toml."
)


@dataclass(frozen=True)
class PartChecks:
    part: Part
    """The part as it was planned, before anything was measured."""
    binaries: Sequence[Binary]
    tree: Tree
    """The files that were read along with the binaries."""
    linker: Linker
    variants: Variants
    floor: Floor = field(default_factory=Floor)
    host_libraries: tuple[str, ...] = ()
    checks_libraries: bool = True
    is_own_code: bool = False
    """Applies the rules for variantkit's own code to a runtime part. A vendor's runtime part is only measured."""

    def measured(self) -> Part:
        """Returns the part with the requirements that were read from its binaries. Raises if it fails a check."""
        for binary in self.binaries:
            if not binary.cpu.by_full_decoder:
                fault = f"the x86 code of {binary.path} cannot be checked, as {x86.NO_FULL_DECODER}"
                raise BuildError(f"{self.part.name} was not packed: {fault}.", x86.FULL_DECODER_HINT)
        # A vendor's library has code for GPUs that its modules do not serve.
        is_vendor_part = self.part.kind == "runtime"
        found = requirements(
            self.binaries, self.tree, self.variants, cautious=True, with_device_code=not is_vendor_part
        )
        if faults := list(self._faults(found)):
            message = "\n  ".join([f"{self.part.name} failed its audit and was not packed:", *faults[:_FAULTS_SHOWN]])
            raise BuildError(message, _PREBUILT_HINT if self.part.toolchain == PREBUILT else _RECIPE_HINT)
        # ggml itself refuses a CPU module on a host that lacks any flag of its level.
        flags = tuple(sorted({*found.cpu_flags, *self.part.requires.cpu_flags}))
        return self.part.model_copy(update={"requires": found.model_copy(update={"cpu_flags": flags})})

    def _faults(self, found: Requirements) -> Iterator[str]:
        yield from (f"{path} is damaged: {reason}" for path, reason in self.tree.unreadable.items())
        for binary in self.binaries:
            if binary.platform != self.part.platform:
                yield f"{binary.path} is for {binary.platform}, not {self.part.platform}"
        if self.checks_libraries:
            faults = (fault for binary in self.binaries for fault in self.linker.faults(binary, self.host_libraries))
            yield from said_once(faults)
        newest = newest_needs(self.binaries, self.tree.libraries, self.variants.audit)
        for name, limit in self.floor.model_dump(exclude_none=True).items():
            if is_older(limit, getattr(found, name)):
                cause = newest[name].cause if name in newest else ""
                yield f"it needs {name} {getattr(found, name)}, and its toolchain promises {limit}{cause}"
        if self.part.kind == "gpu" or self.part.runtime:
            yield from self._device_faults(found)
        if self.is_own_code or (self.part.kind != "runtime" and self.part.toolchain != PREBUILT):
            yield from self._own_code_faults(found)

    def _own_code_faults(self, found: Requirements) -> Iterator[str]:
        """The rules for code that a recipe builds. Binaries from elsewhere do not have to follow them."""
        yield from said_once(fault for binary in self.binaries for fault in search_path_faults(binary))
        if found.msvc_runtime:
            yield f"it needs the Visual C++ runtime {found.msvc_runtime}, which Windows does not come with"
        for binary in self.binaries:
            for flag, use in counted_uses(binary, self.variants).items():
                if flag not in self.part.requires.cpu_flags:
                    yield f"{binary.path} uses {flag} in {use.function}: {use.instruction}"
            if binary.code and self.part.kind != "gpu":
                yield f"{binary.path} holds {' and '.join(binary.code)} code, which belongs in a ggml module"
        if self.part.kind == "core":
            own = (*OWN_PROGRAMS, LAUNCHER, WORKER)
            engine = [each for each in self.binaries if not is_ggml_library(each.name) and each.program_name not in own]
            yield from (f"{each.path} has its own copy of ggml" for each in engine if "ggml_init" in each.exports)
            if not any(each.imports & _ENTRY_POINTS for each in engine):
                yield "no program calls ggml_backend_load_all, so none would load a module"

    def _device_faults(self, found: Requirements) -> Iterator[str]:
        rules, planned = rules_for(self.part.runtime, self.variants), self.part.requires
        for target in sorted(set(rules.data_in(planned)) - set(rules.data_in(found))):
            yield f"the vendor's libraries have no data for {target}"
        if self.part.kind != "gpu":
            return
        if not self.binaries:
            yield "it holds no module"
        for module in self.binaries:
            if not self.tree.has_code(module, rules):
                yield f"{module.path} holds no {rules.name} device code; linking the vendor's library is not enough"
                continue
            for target in rules.code_in(planned):
                code = module.code[rules.name]
                if code.targets[target] < code.units:
                    present = ", ".join(sorted(code.targets))
                    yield f"{module.path} has {target} code in {code.targets[target]} of {code.units} units ({present})"
