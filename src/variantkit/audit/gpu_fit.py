"""Whether a tree is the GPU build that it claims to be, and which of a host's devices it can use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from variantkit.audit import needs
from variantkit.audit.alternatives import unlinked
from variantkit.audit.faults import Fault, Findings
from variantkit.audit.linker import Linker
from variantkit.audit.tree import Tree
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import CPU, is_ggml_library, is_module_of, stem
from variantkit.model.host import Device, Host
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.policy.variants import Variants
from variantkit.model.verdict import Cause, Fit, Refusal
from variantkit.runtimes import all_rules, rules_for
from variantkit.runtimes.rules import Measured, RuntimeRules
from variantkit.select import GpuSelector

_CPU_BACKEND = ("ggml_backend_cpu_init", "ggml_graph_compute")


def _is_unusable(verdict: Fit | Refusal) -> bool:
    return isinstance(verdict, Refusal) and verdict.cause == Cause.UNUSABLE_DEVICE


def _hardware(host: Host, runtime: str) -> list[Device]:
    return [device for device in host.devices(runtime) if device.kind != "software"]


def _has_cpu_backend(binary: Binary) -> bool:
    return is_module_of(binary.name, CPU) or not binary.exports.isdisjoint(_CPU_BACKEND)


@dataclass(frozen=True)
class GpuFit:
    tree: Tree
    linker: Linker
    variants: Variants

    def _modules(self, rules: RuntimeRules) -> list[Binary]:
        """The engine's files that hold the runtime's code. A vendor's libraries count only if there is no engine."""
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

    def unused(self, host: Host) -> list[Binary]:
        """The builds of the engine for a GPU that the host lacks, if there is also a build for the CPU."""
        idle = [rules for rules in all_rules(self.variants) if not _hardware(host, rules.name)]
        modules = {module for rules in idle for module in self._modules(rules) if self._has_cpu_build_beside(rules)}
        return [binary for binary in unlinked(self.tree) if binary in modules and _has_cpu_backend(binary)]

    def on_host(self, host: Host, expect: GpuChoice | None, essential: Sequence[Binary]) -> Findings:
        held = [rules for rules in all_rules(self.variants) if self._modules(rules)]
        found = {rules.name: self._on_devices(rules, host) for rules in held}
        uses_a_gpu = not all(each.refusals for each in found.values())
        present = [rules.name for rules in held if _hardware(host, rules.name)]
        if expect:
            refused = [expect.runtime]
        elif uses_a_gpu:
            refused = []
        else:
            # On a host with no such GPU, a build is refused only if it cannot run on the CPU.
            refused = present or ([] if any(map(self._can_do_without, held)) else list(found))
        findings = self._linked_drivers(host, essential)
        for name, each in found.items():
            if name in refused:
                findings.refusals.extend(each.refusals)
            elif name in present:
                findings.warnings.extend(each.refusals)
            findings.warnings.extend(each.warnings)
        if held and not (uses_a_gpu or refused or findings.refusals):
            findings.warnings.insert(0, self._on_the_cpu(held, host))
        elif not held and not expect and any(map(_has_cpu_backend, self.tree.binaries)) and self._gpus_of(host):
            findings.warnings.append(Fault(f"it holds no GPU code, leaving {self._gpus_of(host)} unused"))
        return findings

    def _can_do_without(self, rules: RuntimeRules) -> bool:
        """Whether it has a CPU backend that loads without the runtime's module, or a driver that needs no device."""
        drivers = self.variants.audit.drivers.values()
        if any(driver.runtime == rules.name and driver.is_loader for driver in drivers):
            return any(map(_has_cpu_backend, self.tree.binaries))
        return self._has_cpu_build_beside(rules)

    def _has_cpu_build_beside(self, rules: RuntimeRules) -> bool:
        modules = set(self._modules(rules))
        closures = map(self.tree.closure, unlinked(self.tree))
        return any(modules.isdisjoint(closure) and any(map(_has_cpu_backend, closure)) for closure in closures)

    def _gpus_of(self, host: Host) -> str:
        names = (device.name for runtime in self.variants.runtimes for device in _hardware(host, runtime))
        return ", ".join(dict.fromkeys(names))

    def _on_the_cpu(self, held: Sequence[RuntimeRules], host: Host) -> Fault:
        titles = " or ".join(rules.policy.title for rules in held)
        software = [device.name for rules in held for device in host.devices(rules.name)]
        idle = self._gpus_of(host)
        text = f"this host has no {titles} device"
        text += f" but the software renderer {', '.join(software)}" if software else ""
        text += ", so it can only run on the CPU"
        return Fault(text + (f", leaving {idle} unused" if idle else ""))

    def _linked_drivers(self, host: Host, essential: Sequence[Binary]) -> Findings:
        """Refuses a program that links a driver which the host lacks.

        A library may be optional, so it gets a warning.
        """
        findings = Findings()
        modules = {module for rules in all_rules(self.variants) for module in self._modules(rules)}
        for binary in (each for each in unlinked(self.tree) if each in essential):
            for name, bundled in self.tree.loads(binary).items():
                driver = self.variants.audit.drivers.get(name)
                if not driver or bundled or host.runtime(driver.runtime):
                    continue
                if binary.is_program:
                    text = f"{binary.path} cannot start without {name}, which the host lacks"
                    findings.refusals.append(Fault(text, binary.path, name))
                elif binary not in modules or not is_ggml_library(binary.name):
                    text = f"{binary.path} will not load without {name}, which the host's profile does not show"
                    findings.warnings.append(Fault(text, binary.path, name))
        return findings

    def _on_devices(self, rules: RuntimeRules, host: Host) -> Findings:
        """Refuses nothing if some module can use the host's best GPUs. It then warns about the other GPUs."""
        selector = GpuSelector("", host, (), self.variants, Preferences(gpu=GpuChoice(runtime=rules.name)))
        refusals: list[Fault] = []
        for module in self._modules(rules):
            required = needs.requirements([module], self.tree, self.variants, cautious=False)
            verdicts = selector.device_verdicts(rules.name, required)
            if isinstance(verdicts, Refusal):
                return Findings([Fault(f"it is a {rules.policy.title} build, and {verdicts.reason}")])
            faults = {device.index: self._device_fault(module, verdict, rules) for device, verdict in verdicts}
            usable = [device for device, verdict in verdicts if not _is_unusable(verdict)]
            discrete = [device for device in usable if rules.kind(device) == "discrete"]
            best = discrete or usable or [device for device, _ in verdicts]
            if own := list(filter(None, (faults[device.index] for device in best))):
                refusals += own
                continue
            others = filter(None, (faults[device.index] for device in _hardware(host, rules.name)))
            warnings = [Fault(fault.text + _how_to_hide(best, rules.on(host.platform))) for fault in others]
            cautions = (verdict.warning for _, verdict in verdicts if isinstance(verdict, Fit))
            return Findings(warnings=[*warnings, *map(Fault, filter(None, cautions))])
        return Findings(refusals)

    def _device_fault(self, module: Binary, verdict: Fit | Refusal, rules: RuntimeRules) -> Fault | None:
        if isinstance(verdict, Refusal):
            return Fault(f"{module.path} cannot use the GPU: {verdict.reason}", module.path, verdict.reason)
        if self.linker.undefined_symbols(module):
            return Fault(f"{module.path} has undefined symbols, so it will not load", module.path, "will not load")
        # Only the libraries that the tree brings look for their data in it.
        bundled = [stem(binary.soname or binary.name) for binary in self.tree.closure(module)]
        if fault := rules.data_fault(verdict, Measured(libraries=bundled, data=self.tree.data_targets(rules))):
            return Fault(fault)
        if settings := " ".join(f"{name}={value}" for name, value in verdict.env.items()):
            fault = f"has no code for {verdict.device.name}; it runs only with {settings}"
            return Fault(f"{module.path} {fault}", module.path, fault)
        return None


def _how_to_hide(kept: Sequence[Device], rules: RuntimeRules) -> str:
    if not rules.policy.visible:
        return ""
    by_id = rules.policy.visible_by == "id"
    names = [device.id if device.id and by_id else str(device.index) for device in kept]
    return f". ggml may try every GPU that it sees, so set {rules.policy.visible[0]}={rules.visible_list(names)}"
