"""Whether each of a host's devices can run some device code."""

from dataclasses import dataclass, replace

from variantkit.model.base import is_older
from variantkit.model.host import Device, Host, HostRuntime
from variantkit.model.install.preferences import Preferences
from variantkit.model.policy.variants import matches_any
from variantkit.model.release.part import Requirements
from variantkit.model.verdict import Cause, Fit, Refusal
from variantkit.runtimes.rules import RuntimeRules

Verdicts = list[tuple[Device, Fit | Refusal]]


@dataclass(frozen=True)
class DeviceCheck:
    engine: str
    host: Host
    request: Preferences
    rules: RuntimeRules
    found: HostRuntime[Device]

    def verdicts(self, needs: Requirements) -> Verdicts:
        return [(device, self._verdict(device, needs)) for device in self.found.numbered()]

    def _verdict(self, device: Device, needs: Requirements) -> Fit | Refusal:
        if fault := self.rules.unusable(device, self.host, self.request):
            return Refusal(Cause.UNUSABLE_DEVICE, f"{device.name} {fault}")
        fit = self.rules.fit(device, needs, self.found.driver)
        doubt = self._bad_driver(device) or self._too_small(device)
        if isinstance(fit, Refusal) or doubt is None:
            return fit
        if self.request.gpu.is_named:
            return replace(fit, warning=doubt.reason)
        return Refusal(doubt.cause, f"{doubt.reason}. --gpu {self.rules.name} uses it all the same")

    def _bad_driver(self, device: Device) -> Refusal | None:
        driver, version = self.rules.driver_of(device, self.found)
        for bad in self.rules.variants.bad_drivers.values():
            is_named = (bad.runtime, bad.driver) == (self.rules.name, driver)
            is_in_range = (bad.before is None or is_older(version, bad.before)) and not is_older(version, bad.since)
            if is_named and is_in_range and (not bad.engines or self.engine in bad.engines):
                fault = f"{device.name} has the driver {f'{driver} {version}' if version else driver}: {bad.reason}"
                advice = f"; update it to {bad.before} or later" if bad.before else ""
                return Refusal(Cause.DRIVER, f"{fault} ({bad.source}){advice}")
        return None

    def _too_small(self, device: Device) -> Refusal | None:
        names = (device.name, self.rules.target_of(device) or device.name)
        for small in self.rules.variants.integrated_gpus.too_small.values():
            if any(matches_any(name, small.devices) for name in names):
                return Refusal(Cause.TOO_SLOW, f"{device.name} is too small to help: {small.reason} ({small.source})")
        return None
