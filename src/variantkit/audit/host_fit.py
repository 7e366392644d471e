"""Why a host cannot run a tree's code, GPUs aside."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from variantkit.audit import needs
from variantkit.audit.faults import Fault
from variantkit.audit.linker import Linker
from variantkit.audit.tree import Tree
from variantkit.binaries.binary import Binary
from variantkit.binaries.symbol_versions import newest_needs
from variantkit.model.base import version_key
from variantkit.model.host import Host
from variantkit.model.policy.variants import Variants
from variantkit.model.release.part import Requirements
from variantkit.select import host_refusal

_VERSIONED = ("glibc", "libstdcxx", "macos", "msvc_runtime")
_ILLEGAL_INSTRUCTION = {"PE": "error 0xC000001D"}


@dataclass(frozen=True)
class HostFit:
    tree: Tree
    linker: Linker
    host: Host
    variants: Variants

    def runs(self, binaries: Sequence[Binary]) -> bool:
        return not any(self.faults(binaries))

    def faults(self, binaries: Sequence[Binary]) -> Iterator[Fault]:
        """Of each kind, the file that asks for the most comes first."""
        required = {each: needs.requirements([each], self.tree, self.variants, cautious=False) for each in binaries}
        for binary in sorted(binaries, key=lambda each: -len(set(required[each].cpu_flags) - set(self.host.cpu.flags))):
            yield from self._cpu_fault(binary, required[binary])
        for binary in binaries:
            if refusal := host_refusal(Requirements(libc=required[binary].libc), self.host, binary.path):
                yield Fault(refusal.reason, binary.path, "libc")
                required[binary] = Requirements()  # its versions are not those of the host's C library
        for name in _VERSIONED:
            yield from self._version_faults(name, {each: getattr(required[each], name) for each in binaries})
        for binary in binaries:
            yield from self.linker.mismatches(binary)
            yield from self.linker.missing_runtimes(binary)

    def _cpu_fault(self, binary: Binary, required: Requirements) -> Iterator[Fault]:
        if refusal := host_refusal(Requirements(cpu_flags=required.cpu_flags), self.host, binary.path):
            uses = needs.counted_uses(binary, self.variants).values()
            fatal = next(use for use in uses if use.flag not in self.host.cpu.flags)
            crash = _ILLEGAL_INSTRUCTION.get(binary.system.binary_format, "SIGILL")
            text = f"{refusal.reason}: it dies of {crash} at `{fatal.instruction}` in {fatal.function}"
            yield Fault(text, binary.path, "cpu")

    def _version_faults(self, name: str, versions: dict[Binary, str | None]) -> Iterator[Fault]:
        for binary in sorted(versions, key=lambda each: version_key(versions[each] or ""), reverse=True):
            if refusal := host_refusal(Requirements.model_validate({name: versions[binary]}), self.host, binary.path):
                need = newest_needs([binary], self.tree.libraries, self.variants.audit).get(name)
                yield Fault(refusal.reason + (need.cause if need else ""), binary.path, name)
