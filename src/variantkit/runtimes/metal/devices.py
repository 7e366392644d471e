"""The GPU, as Metal names it."""

from variantkit.runtimes.detection import DevicePolicy, Findings, Machine


def detect(machine: Machine, _policy: DevicePolicy) -> Findings:
    return machine.ask_probe()
