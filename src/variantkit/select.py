"""The selector: from a host and candidate parts to a ranking, with a reason for every rejection. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from variantkit.devices import OVERRIDE_VARIABLE, Cause, Fit, Refusal, Rules
from variantkit.errors import NothingFitsError
from variantkit.model.base import version_key
from variantkit.model.host import Device, Host, HostRuntime
from variantkit.model.part import Part
from variantkit.model.request import Request
from variantkit.model.variants import Runtime, Variants
from variantkit.requirements import HostCheck, host_refusal

__all__ = ["GpuOption", "Rejection", "Selection", "Selector", "closest_reasons", "host_refusal"]

_KINDS = ("discrete", "integrated", "software")
_REASONS_SHOWN = 3


@dataclass(frozen=True)
class Rejection:
    part: str
    cause: Cause
    reason: str

    def to_json(self) -> dict[str, str]:
        return {"part": self.part, "cause": self.cause.name.lower(), "reason": self.reason}


@dataclass(frozen=True)
class GpuOption:
    part: Part
    devices: tuple[Device, ...]
    env: dict[str, str]
    warnings: tuple[str, ...]
    order: tuple[object, ...] = field(repr=False)


@dataclass(frozen=True)
class Selection:
    core: Part
    cpus: tuple[Part, ...]
    """Best first. Each runs here."""
    gpus: tuple[GpuOption, ...]
    """Best first, at most one for each runtime."""
    rejected: tuple[Rejection, ...]
    warnings: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        gpu = self.gpus[0] if self.gpus else None
        return {
            "cpu": self.cpus[0].name,
            "gpu": gpu.part.runtime if gpu else "none",
            "gpu_parts": [gpu.part.name] if gpu else [],
            "devices": [device.name for device in gpu.devices] if gpu else [],
            "env": gpu.env if gpu else {},
            "warnings": [*self.warnings, *(gpu.warnings if gpu else ())],
            "rejected": [rejection.to_json() for rejection in self.rejected],
        }


def closest_reasons(rejections: Iterable[Rejection]) -> str:
    """The reasons of the parts that came nearest to being used."""
    listed = list(rejections)
    closest = max(rejection.cause for rejection in listed)
    reasons = list(dict.fromkeys(rejection.reason for rejection in listed if rejection.cause == closest))
    more = f" (and {len(reasons) - _REASONS_SHOWN} more parts)" if len(reasons) > _REASONS_SHOWN else ""
    return "; ".join(reasons[:_REASONS_SHOWN]) + more


@dataclass(frozen=True)
class Selector:
    engine: str
    host: Host
    candidates: Sequence[Part]
    variants: Variants
    request: Request
    unavailable: Mapping[str, Refusal] = field(default_factory=dict)
    """Runtimes whose parts cannot be had, though they may fit."""

    def select(self) -> Selection:
        """Raises NothingFitsError if there is no core, no CPU level, or no part for a named GPU."""
        core = self._core()
        parts = [part for part in self.candidates if (part.platform, part.family) == (core.platform, core.family)]
        cpus, rejected = self._cpus([part for part in parts if part.kind == "cpu"])
        gpu_parts = [part for part in parts if part.kind == "gpu"]
        gpus, rejected_gpus = self._gpus(gpu_parts)
        unmet = set(core.uses) - {option.part.key for option in gpus}
        if linked := next((part for part in gpu_parts if part.key in unmet), None):
            reason = closest_reasons(each for each in rejected_gpus if each.part == linked.name)
            raise NothingFitsError(f"This {self.engine} cannot start without {linked.name}, but {reason}.", _DOCTOR)
        if self.request.gpu.is_named and not gpus:
            raise self._no_gpu(rejected_gpus, gpu_parts)
        warnings = self._passed_over(gpus, gpu_parts, rejected_gpus)
        return Selection(core, tuple(cpus), tuple(gpus), (*rejected, *rejected_gpus), tuple(warnings))

    @cached_property
    def _check(self) -> HostCheck:
        return HostCheck(self.host, self.candidates)

    def _core(self) -> Part:
        cores = [part for part in self.candidates if part.kind == "core"]
        hint = "Build it here with --from source."
        core = next((part for part in cores if part.platform == self.host.platform), None)
        if core is None:
            others = ", ".join(sorted(part.platform for part in cores)) or "no platform"
            raise NothingFitsError(f"This {self.engine} is built for {others}, not {self.host.platform}.", hint)
        if refusal := self._check.refusal(core, "its core"):
            raise NothingFitsError(f"This {self.engine} does not run here: {refusal.reason}.", hint)
        return core

    def _cpus(self, parts: list[Part]) -> tuple[list[Part], list[Rejection]]:
        levels = self.variants.levels(self.host.platform)
        request = self.request

        def order(part: Part) -> tuple[bool, int, int]:
            # A level from a newer variants.toml than this one ranks just above the best that it contains.
            flags = part.requires.cpu_flags
            known = part.name if part.name in levels else self.variants.fitting_levels(part.platform, flags)[-1]
            return part.name == (request.cpu or request.fastest_cpu), levels[known].rank, len(flags)

        fitting, rejected = [], []
        for part in sorted(parts, key=order, reverse=True):
            if refusal := self._check.refusal(part):
                rejected.append(Rejection(part.name, refusal.cause, refusal.reason))
            else:
                fitting.append(part)
        if not fitting or request.cpu not in (None, fitting[0].name):
            relevant = [each for each in rejected if request.cpu in (None, each.part)]
            reason = closest_reasons(relevant) if relevant else "this release does not have it"
            hint = "Leave --cpu out." if request.cpu else "Build it here with --from source."
            raise NothingFitsError(f"Cannot use {request.cpu or 'any CPU level'}: {reason}.", hint)
        why = "was asked for" if request.cpu else "is faster"
        return fitting, rejected + [
            Rejection(part.name, Cause.OUTRANKED, f"{fitting[0].name} {why}") for part in fitting[1:]
        ]

    def _gpus(self, parts: list[Part]) -> tuple[list[GpuOption], list[Rejection]]:
        options, rejected = [], []
        for part in parts:
            verdict = self._gpu(part)
            if isinstance(verdict, Refusal):
                rejected.append(Rejection(part.name, verdict.cause, verdict.reason))
            else:
                options.append(verdict)
        options.sort(key=lambda option: option.order)
        rejected += [
            Rejection(option.part.name, Cause.OUTRANKED, f"{options[0].part.name} suits this host better")
            for option in options[1:]
        ]
        best_of_runtime = {option.part.runtime: option for option in reversed(options)}
        return [option for option in options if best_of_runtime[option.part.runtime] is option], rejected

    def _runtime(self, part: Part) -> tuple[Runtime, HostRuntime[Device]] | Refusal:
        name, choice = part.runtime or "", self.request.gpu
        if choice.runtime != "auto" and not (choice.runtime == name and choice.admits(part.name)):
            return Refusal(Cause.NOT_REQUESTED, f"--gpu {choice} was asked for")
        if self.request.fastest_gpu == "none" and not choice.is_named:
            return Refusal(Cause.NOT_REQUESTED, "`variantkit tune` found the CPU faster")
        if (runtime := self.variants.runtimes.get(name)) is None:
            return Refusal(Cause.PLATFORM, f"this variantkit does not know the runtime {name}; upgrade it")
        found = self.host.runtime(name)
        if found and found.error:
            return Refusal(Cause.PROBE_FAILED, f"{runtime.title} could not be probed: {found.error}")
        if not found or not found.devices:
            hiding = " ".join(f"{variable}={value}" for variable, value in (found.env if found else {}).items())
            advice = f"Check {hiding}" if hiding else runtime.get_driver
            return Refusal(Cause.NO_DEVICE, f"this host has no {runtime.title} device. {advice}")
        return runtime, found

    def _gpu(self, part: Part) -> GpuOption | Refusal:
        if isinstance(context := self._runtime(part), Refusal):
            return context
        runtime, found = context
        # What could not be read may be the very list of its GPU targets.
        if part.requires.unjudged and (refusal := self._check.refusal(part)):
            return refusal
        rules = Rules(self.variants, self.request, self.engine, found.driver)
        verdicts = [(device, rules.judge(device, part.requires)) for device in found.numbered()]
        fits = [verdict for _, verdict in verdicts if isinstance(verdict, Fit)]
        refusals = [(device, verdict) for device, verdict in verdicts if isinstance(verdict, Refusal)]
        if not fits:
            return max((refusal for _, refusal in refusals), key=lambda refusal: refusal.cause)
        if refusal := self._check.refusal(part) or self.unavailable.get(part.runtime or ""):
            return refusal
        kind = min(_KINDS.index(fit.device.kind) for fit in fits)
        used = _each_card_once([fit for fit in fits if fit.device.kind == _KINDS[kind]])
        warnings = [fit.warning for fit in used if fit.warning]
        warnings += [
            f"{refusal.reason}; it is hidden from the engine"
            for device, refusal in refusals
            if device.kind != "software"
        ]
        order = (
            part.runtime != self.request.fastest_gpu,
            kind,
            runtime.rank,
            -len(used),
            sum(fit.indirect for fit in used),
            len(part.requires.cuda) + len(part.requires.rocm),
            sum(fit.distance for fit in used),
            [-number for number in version_key(part.requires.cuda_toolkit or "")],
            part.name,
        )
        return GpuOption(
            part, tuple(fit.device for fit in used), _environment(runtime, found, used), tuple(warnings), order
        )

    def _no_gpu(self, rejected: list[Rejection], parts: list[Part]) -> NothingFitsError:
        choice = self.request.gpu
        if relevant := [each for each in rejected if each.cause != Cause.NOT_REQUESTED]:
            return NothingFitsError(f"Cannot use --gpu {choice}: {closest_reasons(relevant)}.", _DOCTOR)
        offered = ", ".join(part.name for part in parts) or "none"
        message = f"There is no {choice} part of {self.engine} for {self.host.platform}."
        return NothingFitsError(message, f"Its GPU parts are: {offered}.")

    def _passed_over(self, gpus: list[GpuOption], parts: list[Part], rejected: list[Rejection]) -> Iterable[str]:
        """Under `auto`, says why a runtime that this host has is not used, if it might have won."""
        if self.request.gpu.runtime != "auto" or self.request.fastest_gpu:
            return
        for name, runtime in self.variants.runtimes.items():
            found = self.host.runtime(name)
            if not found or not (found.devices or found.error) or any(option.part.runtime == name for option in gpus):
                continue
            kind = min((_KINDS.index(device.kind) for device in found.devices), default=0)
            if gpus and gpus[0].order[1:3] < (kind, runtime.rank):
                continue
            names = {part.name for part in parts if part.runtime == name}
            reason = (
                closest_reasons(each for each in rejected if each.part in names) if names else "there is no part for it"
            )
            yield f"Not using {runtime.title}: {reason}"


_DOCTOR = "`variantkit doctor` shows what this host has. With --gpu auto, the best device that works is used."


def _each_card_once(fits: list[Fit]) -> list[Fit]:
    """One card behind two drivers has one id, and must not be used twice."""
    first = {fit.device.id: fit for fit in reversed(fits)}
    return [fit for fit in fits if not fit.device.id or first[fit.device.id] is fit]


def _environment(runtime: Runtime, found: HostRuntime[Device], used: list[Fit]) -> dict[str, str]:
    env = {name: value for name, value in found.env.items() if name.startswith(OVERRIDE_VARIABLE)}
    if override := next((fit.override for fit in used if fit.override), None):
        env[OVERRIDE_VARIABLE] = override
    # Left alone, ggml takes every device but software ones. An unpinned install moves between machines.
    by_default = [device for device in found.numbered() if device.kind != "software"]
    was_filtered = any(name in found.env for name in runtime.visible)
    if runtime.visible and (was_filtered or by_default != [fit.device for fit in used]):
        names = ((runtime.visible_by == "id" and fit.device.id) or str(fit.device.index) for fit in used)
        env[runtime.visible[0]] = ",".join(names)
    return env
