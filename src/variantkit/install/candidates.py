"""Assembles and proves the selector's ranking, best first, until a candidate passes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from variantkit.errors import BuildError, NothingFitsError
from variantkit.install.assemble import assembled
from variantkit.install.gather import gather, gpu_launch
from variantkit.install.prove import failure_in, prove, rule_out_bad_model, times_slower_than_cpu
from variantkit.install.resolve import Resolved
from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.install.record import GpuLaunch, InstallPlan, Launch
from variantkit.model.release.part import Part
from variantkit.model.verdict import Cause, Refusal
from variantkit.reporter import Reporter
from variantkit.select import GpuOption, Rejection, Selection, Selector, UnfitError
from variantkit.selftest.operators import Proof


def measured_refusal(contents: InstallPlan, host: Host, resolved: Resolved) -> Refusal | None:
    """A part built here was chosen by its plan; its bytes, or its vendor's, may ask for more."""
    gpu = GpuChoice(runtime=contents.gpu.runtime or "auto") if contents.gpu else GpuChoice()
    preferences = resolved.request.preferences.model_copy(update={"gpu": gpu, "cpu": contents.cpu.name})
    parts = [held.part for held in contents.parts]
    try:
        Selector(contents.engine.name, host, parts, resolved.variants, preferences).select()
    except UnfitError as error:
        return error.refusal
    return None


@dataclass
class CandidateTester:
    resolved: Resolved
    selection: Selection
    reporter: Reporter
    failures: list[Rejection] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Of the candidate that passed."""

    def gather(self, launch: Launch, extra: Sequence[Part] = ()) -> InstallPlan:
        return gather(self.resolved.source, self.selection.core, launch, extra)

    def test(self, contents: InstallPlan, models: Sequence[Path]) -> list[Proof]:
        source = self.resolved.source
        if refusal := measured_refusal(contents, self.resolved.hosts[0], self.resolved):
            return [Proof(failure=refusal.reason)]
        with self.reporter.task(f"Testing {(contents.gpu or contents.cpu).name}"):
            with assembled(contents, source) as directory:
                proofs = prove(directory, contents, models)
            rule_out_bad_model(proofs[-1], contents, source, models)
        return proofs

    def _accept(self, part: Part, proofs: Sequence[Proof]) -> bool:
        if failure := failure_in(proofs):
            self.failures.append(Rejection(part.name, Cause.SELF_TEST, failure))
        return not failure

    def _none_passed(self, what: str) -> NothingFitsError:
        reasons = "".join(f"\n  {each.part}: {each.reason}" for each in self.failures)
        hint = "Nothing was changed. Run `variantkit doctor`."
        return NothingFitsError(f"No {what} passed on this machine:{reasons}", hint)

    def _best_level(self) -> Part:
        request, levels = self.resolved.request, self.selection.cpus
        for level in levels[:1] if request.preferences.cpu else levels:
            if self.resolved.source.can_obtain(level):
                # With the baseline, so that the two are fetched or built together.
                proofs = self.test(self.gather(Launch(cpus=(level.key,)), levels[-1:]), request.models)
            else:
                proofs = [Proof(failure="this compiler cannot build it")]
            if self._accept(level, proofs):
                self.notes = [note for proof in proofs for note in proof.notes]
                return level
        raise self._none_passed("CPU level")

    def _is_too_slow(self, option: GpuOption, contents: InstallPlan) -> bool:
        """Only an integrated GPU is timed, and only if neither the user nor `tune` chose it."""
        preferences, runtime = self.resolved.request.preferences, option.part.runtime
        is_chosen = preferences.gpu.is_named or preferences.fastest_gpu == runtime
        if is_chosen or not option.is_integrated:
            return False
        limit = self.resolved.variants.integrated_gpus.slowest
        with self.reporter.task(f"Timing {option.part.name}"), assembled(contents, self.resolved.source) as directory:
            ratio = times_slower_than_cpu(directory, option.launch.backend, limit)
        if ratio:
            reason = f"it took {ratio:.1f} times as long as the CPU; --gpu {runtime} uses it all the same"
            self.failures.append(Rejection(option.part.name, Cause.TOO_SLOW, reason))
        return ratio is not None

    def _test_gpu(self, option: GpuOption, level: Part) -> GpuLaunch | None:
        request = self.resolved.request
        gpu = gpu_launch(option, request.preferences)
        try:
            contents = self.gather(Launch(cpus=(level.key,), gpu=gpu, gpu_required=True))
        except BuildError as error:
            if request.preferences.gpu.is_named and option is self.selection.gpus[-1]:
                raise
            self._accept(option.part, [Proof(failure=f"{error.message}\n{error.hint}")])
            return None
        proofs = self.test(contents, request.models)
        if not self._accept(option.part, proofs) or self._is_too_slow(option, contents):
            return None
        for warning in option.warnings:
            self.reporter.warn(f"{warning}.")
        self.notes = [note for proof in proofs for note in proof.notes]
        return gpu.model_copy(update={"proven": tuple(dict.fromkeys(proofs[0].devices.values()))})

    def _best_gpu(self, level: Part) -> GpuLaunch | None:
        for option in self.selection.gpus:
            if gpu := self._test_gpu(option, level):
                return gpu
        choice = self.resolved.request.preferences.gpu
        if choice.is_named:
            raise self._none_passed(f"{choice} part")
        return None

    def _spare(self, level: Part) -> str | None:
        """The baseline, if it passes too. It is ten times slower, so no model is run on it."""
        baseline = self.selection.cpus[-1]
        if baseline == level:
            return None
        proofs = self.test(self.gather(Launch(cpus=(baseline.key,))), models=())
        return baseline.key if self._accept(baseline, proofs) else None

    def best_passing(self, keep: Sequence[Part] = ()) -> InstallPlan:
        """`keep` are parts to hold on to, though this machine does not use them."""
        level = self._best_level()
        gpu = self._best_gpu(level)
        is_required = self.resolved.request.preferences.gpu.is_named
        return self.gather(Launch(cpus=(level.key,), spare=self._spare(level), gpu=gpu, gpu_required=is_required), keep)
