"""Apple silicon's GPU. The platform's own compilers build for it."""

from variantkit.model.runtime_policy import Runtime
from variantkit.runtimes.device_code import DeviceCode, Sections
from variantkit.runtimes.metal.rules import LIBRARY, MetalRules
from variantkit.runtimes.support import Findings, Machine, RuntimeSupport
from variantkit.runtimes.toolkit import Toolkit


def _detect(machine: Machine, _policy: Runtime) -> Findings:
    return machine.ask_probe()


def _read_code(sections: Sections) -> DeviceCode:
    code = DeviceCode()
    if any(region.size for region in sections.named("__ggml_metal*")):
        code.add({LIBRARY})
    return code


SUPPORT = RuntimeSupport(MetalRules, _detect, _read_code, find_toolkit=lambda _prefix, _policy: Toolkit())
