"""Why a host cannot run a tree, or why the tree is not the GPU build that it claims to be."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from variantkit.audit import needs
from variantkit.audit.binary import Binary
from variantkit.audit.links import Linker
from variantkit.audit.tree import Tree
from variantkit.devices import OVERRIDE_VARIABLE, Fit, Refusal, Rules
from variantkit.model.gpu_code import best_cuda_code, rocm_code_fits
from variantkit.model.host import Device, Host, RocmDevice
from variantkit.model.request import GpuChoice, Request
from variantkit.model.spelling import capability, gfx_from_version
from variantkit.model.variants import Variants
from variantkit.select import host_refusal


@dataclass(frozen=True)
class Judge:
    tree: Tree
    essential: Sequence[Binary]
    linker: Linker
    variants: Variants

    def _carriers(self, runtime: str) -> list[Binary]:
        """The engine's files that hold the runtime's code. A vendor's count only if there is no engine."""
        own = [binary for binary in self.tree.binaries if not needs.is_vendor(binary, self.variants)]
        has_engine = any(binary.is_ggml or binary.is_program or binary.code for binary in own)
        return [
            binary
            for binary in self.tree.binaries
            if (runtime in binary.code or (runtime == "metal" and self.tree.has_metallib and "metal" in binary.name))
            and not (has_engine and needs.is_vendor(binary, self.variants))
        ]

    def lacks(self, expect: GpuChoice) -> Iterator[str]:
        policy = self.variants.runtimes[expect.runtime]
        title = policy.title
        if not (carriers := self._carriers(expect.runtime)):
            yield f"it holds no {title} device code, so it would run on the CPU; rebuild it with {policy.switch}=ON"
            return
        held = needs.device_targets(carriers, expect.runtime)
        for target in expect.targets:
            fits = (
                best_cuda_code(held, capability(target))
                if target.startswith("sm")
                else target in ("ptx", "all") or rocm_code_fits(held, target)
            )
            if not fits:
                yield f"it holds no {title} code for {target}, only for {', '.join(sorted(held))}"
        if all(self.linker.undefined_symbols(binary) for binary in carriers):
            yield f"{carriers[0].path} has undefined symbols, so it will not load; some of its {title} code is missing"

    def on_host(self, host: Host, expect: GpuChoice | None) -> Iterator[str]:
        if (platform := self.tree.binaries[0].platform) != host.platform:
            yield f"it is built for {platform}, and the host is {host.platform}"
            return
        yield from (f"{path} is damaged: {reason}" for path, reason in self.tree.unreadable.items())
        for binary in self.essential:
            required = needs.requirements([binary], self.tree, self.variants, cautious=False)
            if refusal := host_refusal(required, host, binary.path):
                uses = (
                    use
                    for flag, use in needs.counted_uses(binary, self.variants).items()
                    if flag in required.cpu_flags and flag not in host.cpu.flags
                )
                where = next((f": it dies of SIGILL at `{use.instruction}` in {use.function}" for use in uses), "")
                yield f"{refusal.reason}{where}"
        yield from self._linked_drivers(host)
        verdicts = {name: self._gpu_faults(name, host) for name in self.variants.runtimes if self._carriers(name)}
        if expect:
            yield from verdicts.get(expect.runtime, [])
        elif verdicts and all(verdicts.values()):
            # A bundle of optional GPU modules is sound on a host with no GPU for them; a GPU build is not.
            present = [name for name in verdicts if (found := host.runtime(name)) and found.devices]
            for name in present or ([] if self._has_cpu_choice() else verdicts):
                yield from verdicts[name]

    def _has_cpu_choice(self) -> bool:
        return any(binary.name.startswith("libggml-cpu-") for binary in self.tree.binaries)

    def _linked_drivers(self, host: Host) -> Iterator[str]:
        linked = {id(each): each for root in self.essential if root.is_program for each in self.tree.closure(root)}
        for binary in linked.values():
            for name in binary.needed:
                if (
                    (driver := self.variants.audit.drivers.get(name))
                    and name not in self.tree.libraries
                    and not host.runtime(driver.runtime)
                ):
                    yield f"{binary.path} cannot start without {name}, which the host lacks"

    def _gpu_faults(self, runtime: str, host: Host) -> list[str]:
        """Nothing if some module of the tree can use the host's best GPU."""
        policy, found = self.variants.runtimes[runtime], host.runtime(runtime)
        if found is None or not found.devices:
            cause = (
                f"{policy.title} could not be probed: {found.error}"
                if found and found.error
                else f"the host has no {policy.title} device"
            )
            return [f"it is a {policy.title} build, and {cause}"]
        rules = Rules(self.variants, Request(gpu=GpuChoice(runtime=runtime)), "", found.driver)
        devices = [each for each in found.devices if each.kind == "discrete" and not rules.unusable(each)]
        devices = devices or [each for each in found.devices if not rules.unusable(each)] or list(found.devices)
        faults = [
            [fault for device in devices if (fault := self._device_fault(module, device, rules))]
            for module in self._carriers(runtime)
        ]
        return [fault for each in faults for fault in each] if all(faults) else []

    def _device_fault(self, module: Binary, device: Device, rules: Rules) -> str | None:
        verdict = rules.judge(device, needs.requirements([module], self.tree, self.variants, cautious=False))
        if isinstance(verdict, Refusal):
            return f"{module.path} cannot use the GPU: {verdict.reason}"
        if self.linker.undefined_symbols(module):
            return f"{module.path} has undefined symbols, so it will not load"
        return self._rocm_fault(module, device, verdict) if isinstance(device, RocmDevice) else None

    def _rocm_fault(self, module: Binary, device: RocmDevice, fit: Fit) -> str | None:
        gfx = gfx_from_version(*map(int, fit.override.split("."))) if fit.override else device.gfx
        if (
            any(each.name.startswith("librocblas") for each in self.tree.closure(module))
            and gfx not in self.tree.rocblas
        ):
            return f"its rocBLAS has no data for {gfx}, and aborts at the first matrix product"
        if fit.override:
            return f"{module.path} has no code for {device.gfx}; it runs only with {OVERRIDE_VARIABLE}={fit.override}"
        return None
