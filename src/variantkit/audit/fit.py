"""Why a host cannot run a tree, or why the tree is not the GPU build that it claims to be."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from variantkit.audit import needs
from variantkit.audit.binary import Binary
from variantkit.audit.links import Linker
from variantkit.audit.tree import Tree
from variantkit.model.host import Host
from variantkit.model.part import Requirements
from variantkit.model.request import GpuChoice, Request
from variantkit.model.variants import Variants
from variantkit.model.verdict import Cause, Fit, Refusal
from variantkit.runtimes import all_rules, rules_for
from variantkit.runtimes.rules import Measured, RuntimeRules
from variantkit.select import GpuSelector, host_refusal


@dataclass(frozen=True)
class TreeCheck:
    tree: Tree
    essential: Sequence[Binary]
    linker: Linker
    variants: Variants

    def _requirements(self, binary: Binary) -> Requirements:
        return needs.requirements([binary], self.tree, self.variants, cautious=False)

    def _modules(self, rules: RuntimeRules) -> list[Binary]:
        """The engine's files that hold the runtime's code. A vendor's count only if there is no engine."""
        own = [binary for binary in self.tree.binaries if not needs.is_vendor(binary, self.variants)]
        has_engine = any(binary.is_ggml or binary.is_program or binary.code for binary in own)
        return [binary for binary in (own if has_engine else self.tree.binaries) if self.tree.has_code(binary, rules)]

    def lacks(self, expect: GpuChoice) -> Iterator[str]:
        rules = rules_for(expect.runtime, self.variants)
        title, modules = rules.policy.title, self._modules(rules)
        if not modules:
            advice = f"rebuild it with {rules.policy.switch}=ON"
            yield f"it holds no {title} device code, so it would run on the CPU; {advice}"
            return
        held = needs.measure(modules, self.tree, rules).code
        for target in expect.targets:
            if not rules.has_target(held, target):
                yield f"it holds no {title} code for {target}, only for {', '.join(sorted(held))}"
        if all(self.linker.undefined_symbols(binary) for binary in modules):
            yield f"{modules[0].path} has undefined symbols, so it will not load; some of its {title} code is missing"

    def on_host(self, host: Host, expect: GpuChoice | None) -> Iterator[str]:
        platform = self.tree.binaries[0].platform
        if platform != host.platform:
            yield f"it is built for {platform}, and the host is {host.platform}"
            return
        yield from (f"{path} is damaged: {reason}" for path, reason in self.tree.unreadable.items())
        yield from filter(None, (self._host_fault(binary, host) for binary in self.essential))
        yield from self._linked_drivers(host)
        faults = {
            rules.name: self._gpu_faults(rules, host) for rules in all_rules(self.variants) if self._modules(rules)
        }
        if expect:
            yield from faults.get(expect.runtime, [])
        elif all(faults.values()):
            # A bundle of optional GPU modules is sound on a host with no GPU for them; a GPU build is not.
            is_bundle = any(binary.name.startswith("libggml-cpu-") for binary in self.tree.binaries)
            present = [name for name in faults if host.devices(name)]
            for name in present or ([] if is_bundle else faults):
                yield from faults[name]

    def _host_fault(self, binary: Binary, host: Host) -> str | None:
        required = self._requirements(binary)
        refusal = host_refusal(required, host, binary.path)
        if refusal is None or refusal.cause != Cause.CPU_FLAGS:
            return refusal.reason if refusal else None
        uses = needs.counted_uses(binary, self.variants).values()
        fatal = next(use for use in uses if use.flag not in host.cpu.flags)
        return f"{refusal.reason}: it dies of SIGILL at `{fatal.instruction}` in {fatal.function}"

    def _linked_drivers(self, host: Host) -> Iterator[str]:
        programs = [binary for binary in self.essential if binary.is_program]
        linked = {id(each): each for program in programs for each in self.tree.closure(program)}
        for binary in linked.values():
            for name in binary.needed:
                driver = self.variants.audit.drivers.get(name)
                if driver and name not in self.tree.libraries and not host.runtime(driver.runtime):
                    yield f"{binary.path} cannot start without {name}, which the host lacks"

    def _gpu_faults(self, rules: RuntimeRules, host: Host) -> list[str]:
        """Nothing if some module of the tree can use the host's best GPUs."""
        selector = GpuSelector("", host, (), self.variants, Request(gpu=GpuChoice(runtime=rules.name)))
        faults: list[str] = []
        for module in self._modules(rules):
            verdicts = selector.device_verdicts(rules.name, self._requirements(module))
            if isinstance(verdicts, Refusal):
                return [f"it is a {rules.policy.title} build, and {verdicts.reason}"]
            usable = [(device, verdict) for device, verdict in verdicts if not _is_unusable(verdict)]
            discrete = [(device, verdict) for device, verdict in usable if rules.kind(device) == "discrete"]
            own = [self._device_fault(module, verdict, rules) for _, verdict in discrete or usable or verdicts]
            if not any(own):
                return []
            faults += filter(None, own)
        return faults

    def _device_fault(self, module: Binary, verdict: Fit | Refusal, rules: RuntimeRules) -> str | None:
        if isinstance(verdict, Refusal):
            return f"{module.path} cannot use the GPU: {verdict.reason}"
        if self.linker.undefined_symbols(module):
            return f"{module.path} has undefined symbols, so it will not load"
        # Only the libraries that the tree brings look for their data in it.
        bundled = [binary.soname or binary.name for binary in self.tree.closure(module)]
        if fault := rules.data_fault(verdict, Measured(libraries=bundled, data=self.tree.data_targets(rules))):
            return fault
        settings = " ".join(f"{name}={value}" for name, value in verdict.env.items())
        return (
            f"{module.path} has no code for {verdict.device.name}; it runs only with {settings}" if settings else None
        )


def _is_unusable(verdict: Fit | Refusal) -> bool:
    return isinstance(verdict, Refusal) and verdict.cause == Cause.UNUSABLE_DEVICE
