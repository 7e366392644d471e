"""Checks each of a host's devices against each GPU part, and ranks the parts that fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from variantkit.model.base import version_key
from variantkit.model.host import Device, Host, HostRuntime
from variantkit.model.install.preferences import Preferences
from variantkit.model.policy.variants import Variants, matches_any
from variantkit.model.release.part import ModuleLaunch, Part, Requirements
from variantkit.model.verdict import Cause, Fit, Refusal
from variantkit.runtimes import RUNTIMES, all_rules, rules_for
from variantkit.runtimes.rules import RuntimeRules
from variantkit.select.host_fit import HostCheck
from variantkit.select.selection import DEVICE_KINDS, GpuOption, Preference, Rejection, closest_reasons

Verdicts = list[tuple[Device, Fit | Refusal]]
_LACKS_A_PART = (Cause.NO_CODE, Cause.TOOLCHAIN)


@dataclass(frozen=True)
class DeviceCheck:
    engine: str
    host: Host
    request: Preferences
    rules: RuntimeRules
    found: HostRuntime[Device]

    def verdicts(self, needs: Requirements) -> Verdicts:
        return [(device, self._verdict(device, needs)) for device in self.found.numbered()]

    def has_useful_device(self) -> bool:
        """Whether a part with the right code would have a device to run on."""
        return any(
            not (self.rules.unusable(device, self.host, self.request) or self._passed_over(device))
            for device in self.found.numbered()
        )

    def _passed_over(self, device: Device) -> Refusal | None:
        return None if self.request.gpu.is_named else self._drawback(device)

    def _drawback(self, device: Device) -> Refusal | None:
        return self._bad_driver(device) or self._too_small(device)

    def _verdict(self, device: Device, needs: Requirements) -> Fit | Refusal:
        if fault := self.rules.unusable(device, self.host, self.request):
            return Refusal(Cause.UNUSABLE_DEVICE, f"{device.name} {fault}")
        fit = self.rules.fit(device, needs, self.found.driver)
        drawback = self._drawback(device)
        if isinstance(fit, Refusal) or drawback is None:
            return fit
        if self.request.gpu.is_named:
            return replace(fit, warning=drawback.reason)
        return Refusal(drawback.cause, f"{drawback.reason}. --gpu {self.rules.name} uses it all the same")

    def _bad_driver(self, device: Device) -> Refusal | None:
        for bad in self.rules.driver_faults(self.engine, device, self.found):
            is_spared = bad.spares_first_device and device == self.found.numbered()[0]
            if is_spared or (bad.devices and not matches_any(device.name, bad.devices)):
                continue
            driver = " ".join(filter(None, self.rules.driver_of(device, self.found)))
            fault = f"has the driver {driver}" if bad.driver else f"is known to fail with {self.rules.policy.title}"
            advice = f"; update it to {bad.before} or later" if bad.before else ""
            return Refusal(Cause.DRIVER, f"{device.name} {fault}: {bad.reason} ({bad.source}){advice}")
        return None

    def _too_small(self, device: Device) -> Refusal | None:
        names = (device.name, self.rules.target_of(device) or device.name)
        for small in self.rules.variants.integrated_gpus.too_small.values():
            if any(matches_any(name, small.devices) for name in names):
                return Refusal(Cause.TOO_SLOW, f"{device.name} is too small to help: {small.reason} ({small.source})")
        return None


@dataclass(frozen=True)
class GpuSelector:
    """The half of `Selector` that needs no core, for those who ask about devices alone."""

    engine: str
    host: Host
    candidates: Sequence[Part]
    variants: Variants
    request: Preferences
    unavailable: Mapping[str, Refusal] = field(default_factory=dict)
    """Runtimes whose parts cannot be had, though they may fit."""
    elsewhere: Mapping[str, str] = field(default_factory=dict)
    """Runtimes that another source of parts offers, each with the option that names it, such as `--from upstream`."""

    @cached_property
    def _host_check(self) -> HostCheck:
        return HostCheck(self.host, self.candidates)

    def _device_check(self, runtime: str) -> DeviceCheck | Refusal:
        if runtime not in RUNTIMES:
            return Refusal(Cause.PLATFORM, f"this variantkit does not know the runtime {runtime}; upgrade it")
        rules, found = rules_for(runtime, self.variants).on(self.host.platform), self.host.runtime(runtime)
        title = rules.policy.title
        if found and found.error:
            return Refusal(Cause.PROBE_FAILED, f"{title} could not be probed: {found.error}")
        if not found or not found.devices:
            advice = f"Check {', '.join(found.env)}" if found and found.env else rules.policy.driver_advice(self.host)
            return Refusal(Cause.NO_DEVICE, f"this host has no {title} device. {advice}")
        return DeviceCheck(self.engine, self.host, self.request, rules, found)

    def device_verdicts(self, runtime: str, needs: Requirements) -> Verdicts | Refusal:
        """For each device of the runtime, or the reason that there is none."""
        check = self._device_check(runtime)
        return check if isinstance(check, Refusal) else check.verdicts(needs)

    def _not_requested(self, part: Part) -> Refusal | None:
        choice = self.request.gpu
        if choice.runtime != "auto" and not choice.includes(part):
            return Refusal(Cause.NOT_REQUESTED, f"--gpu {choice} was asked for")
        if self.request.fastest_gpu == "none" and not choice.is_named:
            return Refusal(Cause.NOT_REQUESTED, "`variantkit tune` found the CPU faster")
        return None

    def gpu_verdict(self, part: Part) -> GpuOption | Refusal:
        check = self._not_requested(part) or self._device_check(part.runtime or "")
        if isinstance(check, Refusal):
            return check
        unmet = self._host_check.refusal(part)
        # A requirement that this version cannot read may be the list of GPU targets, so no device is judged.
        if unmet and part.requires.unjudged:
            return unmet
        verdicts = check.verdicts(part.requires)
        refusals = [verdict for _, verdict in verdicts if isinstance(verdict, Refusal)]
        if len(refusals) == len(verdicts):
            return max(refusals, key=lambda refusal: refusal.cause)
        return unmet or self.unavailable.get(check.rules.name) or _option(part, verdicts, check)

    def rank_gpus(self, parts: Sequence[Part]) -> tuple[list[GpuOption], list[Rejection]]:
        """What to try, best first, and why each other part is not first."""
        options, rejected = [], []
        for part in parts:
            verdict = self.gpu_verdict(part)
            if isinstance(verdict, Refusal):
                rejected.append(Rejection(part.name, verdict.cause, verdict.reason, part.runtime))
            else:
                options.append(verdict)
        options.sort(key=lambda option: option.order)
        for option in options[1:]:
            reason = f"{options[0].part.name} suits this host better"
            rejected.append(Rejection(option.part.name, Cause.OUTRANKED, reason, option.part.runtime))
        best: dict[tuple[str | None, int | None], GpuOption] = {}
        for option in options:
            best.setdefault((option.part.runtime, option.part.generation), option)
        return list(best.values()), rejected

    def _from_elsewhere(self, runtime: str) -> str:
        return f"For a {self.variants.runtimes[runtime].title} build, use {self.elsewhere[runtime]}"

    def _other_source(self, runtime: str, cause: Cause) -> str | None:
        """Says where else to get the runtime, if the lack of a part is all that stands in the way."""
        if runtime not in self.elsewhere or cause not in _LACKS_A_PART:
            return None
        check = self._device_check(runtime)
        return self._from_elsewhere(runtime) if isinstance(check, DeviceCheck) and check.has_useful_device() else None

    def _without_parts(self, runtime: str) -> Refusal | None:
        """None if a part would be of no use to this host."""
        check = self._device_check(runtime)
        if isinstance(check, Refusal):
            return check
        return Refusal(Cause.NO_CODE, "there is no part for it") if check.has_useful_device() else None

    def _unused_runtimes(self, options: list[GpuOption], parts: list[Part], rejected: list[Rejection]) -> Iterator[str]:
        """Under `auto`, says why a runtime that this host has is not used, if it might have won."""
        if self.request.gpu.runtime != "auto" or self.request.fastest_gpu:
            return
        usable = {option.part.runtime for option in options}
        for rules in all_rules(self.variants):
            found = self.host.runtime(rules.name)
            if not found or not (found.devices or found.error) or rules.name in usable:
                continue
            kind = min((DEVICE_KINDS.index(rules.kind(device)) for device in found.devices), default=0)
            if options and (options[0].order.device_kind, options[0].order.runtime_rank) < (kind, rules.policy.rank):
                continue
            names = {part.name for part in parts if part.runtime == rules.name}
            own = [rejection for rejection in rejected if rejection.part in names]
            if refusal := closest_reasons(own) if own else self._without_parts(rules.name):
                sentences = (refusal.reason, self._other_source(rules.name, refusal.cause))
                yield f"Not using {rules.policy.title}: {'. '.join(filter(None, sentences))}"


def _each_card_once(fits: list[Fit], check: DeviceCheck) -> list[Fit]:
    """A card that two drivers both list has one id. It is used once, through the better driver."""
    best: dict[str | None, Fit] = {}
    for fit in sorted(fits, key=lambda fit: check.rules.driver_rank(fit.device, check.found)):
        best.setdefault(fit.device.id, fit)
    return [fit for fit in fits if not fit.device.id or best[fit.device.id] is fit]


def _environment(launch: ModuleLaunch, used: list[Fit], check: DeviceCheck) -> dict[str, str]:
    env = check.rules.kept_variables(check.found)
    for fit in reversed(used):
        env |= fit.env
    devices = [fit.device for fit in used]
    # By default ggml uses every device but software ones. Setting nothing lets the install move between machines.
    by_default = [device for device in check.found.numbered() if device.kind != "software"]
    was_filtered = any(name in check.found.env for name in launch.visible)
    if launch.visible and (was_filtered or devices != by_default):
        names = [device.id if device.id and launch.visible_by == "id" else str(device.index) for device in devices]
        env[launch.visible[0]] = check.rules.visible_list(names)
    return env


def _option(part: Part, verdicts: Verdicts, check: DeviceCheck) -> GpuOption:
    rules = check.rules
    fits = [verdict for _, verdict in verdicts if isinstance(verdict, Fit)]
    best_kind = min((rules.kind(fit.device) for fit in fits), key=DEVICE_KINDS.index)
    used = _each_card_once([fit for fit in fits if rules.kind(fit.device) == best_kind], check)
    warnings = [fit.warning for fit in used if fit.warning]
    for device, verdict in verdicts:
        if isinstance(verdict, Refusal) and device.kind != "software" and verdict.cause != Cause.TOO_SLOW:
            warnings.append(f"{verdict.reason}; it is hidden from the engine")
    order = Preference(
        is_not_tuned_choice=part.runtime != check.request.fastest_gpu,
        device_kind=DEVICE_KINDS.index(best_kind),
        runtime_rank=rules.policy.rank,
        minus_device_count=-len(used),
        indirect_devices=sum(fit.indirect for fit in used),
        code_count=len(rules.code_in(part.requires)),
        distance=sum(fit.distance for fit in used),
        minus_toolkit_version=[
            -number for number in version_key(rules.toolkit_in(part.requires) or str(part.generation))
        ],
        name=part.name,
    )
    launch = rules.launch_of(part)
    devices = tuple(fit.device for fit in used)
    return GpuOption(
        part,
        devices,
        _environment(launch, used, check),
        tuple(warnings),
        order,
        launch,
        tuple(rules.lasting_names(devices)),
    )
