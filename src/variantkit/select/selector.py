"""Chooses a core, CPU levels and GPU parts."""

from collections.abc import Iterator, Sequence

from variantkit.model.release.part import Part, with_runtimes
from variantkit.model.target import target_system
from variantkit.model.verdict import Cause, Refusal
from variantkit.select.gpus import GpuSelector
from variantkit.select.selection import Rejection, Selection, UnfitError, closest_reasons

_BUILD_HERE = "Build it here with --from source."
_TAKE_ANOTHER = "Take another build, with --from upstream or --from REGISTRY."
_EMULATED = "This machine has an Arm CPU, and runs x86-64 code under emulation, which is several times slower"
_ASK_DOCTOR = "`variantkit doctor` shows what this host has. With --gpu auto, the best device that works is used."


class Selector(GpuSelector):
    def select(self) -> Selection:
        """Raises UnfitError if there is no core, no CPU level, or no part for a named GPU."""
        core = self._core()
        parts = [part for part in self.candidates if (part.platform, part.family) == (core.platform, core.family)]
        cpus, rejected_cpus = self._cpus([part for part in parts if part.kind == "cpu"])
        gpu_parts = [part for part in parts if part.kind == "gpu"]
        gpus, rejected_gpus = self.rank_gpus(gpu_parts)
        unmet = set(core.uses) - {option.part.key for option in gpus}
        for linked in (part for part in gpu_parts if part.key in unmet):
            refusal = closest_reasons(each for each in rejected_gpus if each.part == linked.name)
            raise UnfitError(f"This {self.engine} cannot start without {linked.name}", refusal, _ASK_DOCTOR)
        if self.request.gpu.is_named and not gpus:
            raise self._no_gpu(rejected_gpus, gpu_parts)
        warnings = (*self._cpu_warnings(core, cpus), *self._unused_runtimes(gpus, gpu_parts, rejected_gpus))
        return Selection(core, tuple(cpus), tuple(gpus), (*rejected_cpus, *rejected_gpus), warnings)

    @property
    def _get_other_build(self) -> str:
        return _BUILD_HERE if target_system(self.host.platform).can_build else _TAKE_ANOTHER

    def _cpu_warnings(self, core: Part, cpus: Sequence[Part]) -> Iterator[str]:
        if self.host.emulated:
            yield _EMULATED
        if self.request.cpu or self.request.fastest_cpu:
            return
        platform, variants = self.host.platform, self.variants
        best = variants.fitting_levels(platform, self.host.cpu.flags)[-1]
        unused = set(variants.level_flags(platform, best)) - set(variants.platforms[platform].baseline)
        # In a packed build, the CPU code may be in the core.
        for part in with_runtimes([core, *cpus], self.candidates):
            unused -= set(part.requires.cpu_flags)
        if feature := next((name for flag, name in variants.essential_cpu_flags.items() if flag in unused), None):
            yield (
                f"This {self.engine} has no {feature} code for this CPU, so it is several times slower on the CPU "
                f"than a build for {best}. {self._get_other_build.removesuffix('.')}"
            )

    def _core(self) -> Part:
        cores = [part for part in self.candidates if part.kind == "core"]
        core = next((part for part in cores if part.platform == self.host.platform), None)
        subject = f"This {self.engine} does not run here"
        if core is None:
            others = ", ".join(sorted(part.platform for part in cores)) or "no platform"
            refusal = Refusal(Cause.PLATFORM, f"it is built for {others}, not {self.host.platform}")
            raise UnfitError(subject, refusal, self._get_other_build)
        if unmet := self._host_check.refusal(core, "its core"):
            raise UnfitError(subject, unmet, self._get_other_build)
        return core

    def level_order(self, part: Part) -> tuple[bool, int, int]:
        levels, flags = self.variants.levels(part.platform), part.requires.cpu_flags
        # A level from a newer variants.toml than this one ranks just above the best that it contains.
        known = part.name if part.name in levels else self.variants.fitting_levels(part.platform, flags)[-1]
        is_wanted = part.name == (self.request.cpu or self.request.fastest_cpu)
        return is_wanted, levels[known].rank, len(flags)

    def _cpus(self, parts: list[Part]) -> tuple[list[Part], list[Rejection]]:
        named = self.request.cpu
        fitting, rejected = [], []
        for part in sorted(parts, key=self.level_order, reverse=True):
            if refusal := self._host_check.refusal(part):
                rejected.append(Rejection(part.name, refusal.cause, refusal.reason))
            else:
                fitting.append(part)
        if not fitting or named not in (None, fitting[0].name):
            relevant = [each for each in rejected if named in (None, each.part)]
            refusal = closest_reasons(relevant) if relevant else Refusal(Cause.NO_CODE, "this release does not have it")
            hint = "Leave --cpu out." if named else self._get_other_build
            raise UnfitError(f"Cannot use {named or 'any CPU level'}", refusal, hint)
        reason = f"{fitting[0].name} {'was asked for' if named else 'is faster'}"
        return fitting, rejected + [Rejection(part.name, Cause.OUTRANKED, reason) for part in fitting[1:]]

    def _no_gpu(self, rejected: list[Rejection], parts: list[Part]) -> UnfitError:
        choice = self.request.gpu
        subject = f"Cannot use --gpu {choice}"
        if relevant := [each for each in rejected if each.cause != Cause.NOT_REQUESTED]:
            refusal = closest_reasons(relevant)
            other_source = self._other_source(choice.runtime, refusal.cause)
            return UnfitError(subject, refusal, f"{other_source}." if other_source else _ASK_DOCTOR)
        refusal = Refusal(Cause.NO_CODE, f"there is no {choice} part of {self.engine} for {self.host.platform}")
        hint = f"Its GPU parts are: {', '.join(part.name for part in parts) or 'none'}."
        if choice.runtime in self.elsewhere:
            hint = f"{self._from_elsewhere(choice.runtime)}."
        return UnfitError(subject, refusal, hint)
