"""Goes down the selector's ranking, and leaves the best candidate in the directory.

For this machine, that is the first one that passes its tests. For other hosts, it is the first one that can be had.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from variantkit.errors import BuildError, NothingFitsError
from variantkit.install.assemble import Assembly, obtain_plan
from variantkit.install.launch import gpu_launch, on_one_card, with_choice_at_launch
from variantkit.install.prove import driver_marks, failure_in, prove, rule_out_bad_model, times_slower_than_cpu
from variantkit.install.resolve import Resolved
from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.install.record import GpuLaunch, InstallPlan, Launch
from variantkit.model.release.part import Part, with_runtimes
from variantkit.model.verdict import Cause, Refusal
from variantkit.select import GpuOption, Rejection, Selection, Selector, UnfitError
from variantkit.select.fleet import common_gpu
from variantkit.selftest.answers import Answer
from variantkit.selftest.inference import ModelProof
from variantkit.selftest.operators import Proof


class BuiltUnfitError(NothingFitsError):
    """The files that were built need more than was planned, and another host lacks it."""

    def __init__(self, refusal: Refusal) -> None:
        message = f"What was built does not run on one of the hosts: {refusal.reason}."
        super().__init__(message, "Build with --toolchain portable.")
        self.refusal = refusal


@dataclass
class Stage:
    """An install between `select` and `activate`."""

    resolved: Resolved
    selections: Sequence[Selection]
    """One for each host."""
    directory: Assembly
    models: Sequence[Path]
    failures: list[Rejection] = field(default_factory=list)
    """The candidates that were tried and given up."""
    notes: list[str] = field(default_factory=list)
    """What the tests said of the candidate that passed."""
    reference: Answer | None = None
    """The models' answer on the first CPU level that passed. Later candidates must agree with it."""
    is_on_one_card: bool = False
    """The GPU that passed has several cards, and the copies between them failed."""

    def preferring(self, preferences: Preferences) -> "Stage":
        """A new selection, in the same directory."""
        resolved = self.resolved.preferring(preferences)
        return Stage(resolved, resolved.select_measured(), self.directory, self.models, reference=self.reference)

    @cached_property
    def _fallback_levels(self) -> list[Part]:
        resolved, selection = self.resolved, self.selections[0]
        if not resolved.request.preferences.all_levels:
            return [selection.baseline]
        offered = resolved.all_levels(selection.core)
        levels = list(filter(resolved.source.can_obtain, offered))
        if left_out := [level.name for level in offered if level not in levels]:
            resolved.reporter.warn(f"Leaving out {', '.join(left_out)}, which this compiler cannot build.")
        return resolved.best_first(levels)

    def plan(self, launch: Launch, extra: Sequence[Part] = ()) -> InstallPlan:
        """Fetches or builds all that this candidate would go live with, so that no part is added after its test."""
        failed = {failure.part for failure in self.failures}
        levels = [level for level in self._fallback_levels if level.name not in failed]
        parts = [*levels, *extra, *self.resolved.extra_parts]
        return obtain_plan(self.resolved.source, self.selections[0].core, launch, parts)

    def test(self, launch: Launch, models: Sequence[Path] = ()) -> list[Proof]:
        """Steps three and four for one candidate. `launch` should name no fallback, which would hide a failure."""
        plan = self.plan(launch)
        if refusal := _measured_refusal(plan, self.resolved.hosts[0], self.resolved):
            return [Proof(failure=refusal.reason)]
        with self.resolved.reporter.task(f"Testing {(plan.gpu or plan.cpu).name}"):
            self.directory.update(plan)
            proofs = prove(self.directory.root, plan, models, reference=self.reference)
            if self.reference is None and isinstance(last := proofs[-1], ModelProof):
                if last.failure:
                    self.reference = rule_out_bad_model(last, plan, self.directory, models)
                elif not plan.gpu:
                    self.reference = last.answer
        return proofs

    def accepts(self, part: Part, proofs: Sequence[Proof]) -> bool:
        """Remembers the reason if it does not."""
        if failure := failure_in(proofs):
            self.failures.append(Rejection(part.name, Cause.SELF_TEST, failure))
        return not failure


def assemble_best(stage: Stage) -> None:
    """Steps three and four. Raises NothingFitsError if no candidate will do."""
    resolved = stage.resolved
    plan = _best_for_other_hosts(stage) if resolved.request.hosts else _best_for_this_machine(stage)
    if resolved.installed:
        # The table would go on offering a part or a card that failed here, so it is kept only if none did.
        before = resolved.installed.launch
        if before.table and not stage.failures and not stage.is_on_one_card:
            plan = resolved.installed.launching(plan.launch).changing_launch(table=before.table, spare=before.spare)
    elif resolved.request.preferences.all_levels or len(resolved.hosts) > 1:
        plan = with_choice_at_launch(plan, resolved, keeps_gpu=stage.is_on_one_card)
    stage.directory.update(plan)


def _measured_refusal(plan: InstallPlan, host: Host, resolved: Resolved) -> Refusal | None:
    """A part that is built here was selected by what it was planned to need. Its files may need more."""
    gpu = GpuChoice(runtime=plan.gpu.runtime or "auto") if plan.gpu else GpuChoice()
    preferences = resolved.request.preferences.model_copy(update={"gpu": gpu, "cpu": plan.cpu.name})
    loaded = [*plan.parts_of_kind("core"), plan.cpu, *filter(None, [plan.gpu])]
    parts = with_runtimes(loaded, (stored.part for stored in plan.parts))
    try:
        Selector(plan.engine.name, host, parts, resolved.variants, preferences).select()
    except UnfitError as error:
        return error.refusal
    return None


def _best_for_this_machine(stage: Stage) -> InstallPlan:
    level = _best_level(stage)
    spare = _spare_level(stage, level)
    gpu = _best_gpu(stage, level)
    plan = stage.plan(Launch(cpus=(level.key,), spare=spare, gpu=gpu, gpu_required=stage.resolved.request.requires_gpu))
    if stage.resolved.request.whole_gpus:
        _test_exported_gpus(stage, plan)
    if linked := [part.name for part in (plan.cpu, plan.gpu) if part and part.module is None]:
        stage.notes.append(
            f"Its programs link {' and '.join(linked)}, so it is installed whole. The self-test passed with that code, "
            "and each launch checks the machine, but there is no other build to fall back to."
        )
    return plan


def _none_passed(stage: Stage, what: str) -> NothingFitsError:
    reasons = "".join(f"\n  {each.part}: {each.reason}" for each in stage.failures)
    hint = "Nothing was changed. Run `variantkit doctor`."
    return NothingFitsError(f"No {what} passed on this machine:{reasons}", hint)


def _best_level(stage: Stage) -> Part:
    levels = stage.selections[0].cpus
    for level in levels[:1] if stage.resolved.request.preferences.cpu else levels:
        if stage.resolved.source.can_obtain(level):
            proofs = stage.test(Launch(cpus=(level.key,)), stage.models)
        else:
            proofs = [Proof(failure="this compiler cannot build it")]
        if stage.accepts(level, proofs):
            stage.notes = [note for proof in proofs for note in proof.notes]
            return level
    raise _none_passed(stage, "CPU level")


def _spare_level(stage: Stage, level: Part) -> str | None:
    """The baseline's key, if it passes too. It is ten times slower, so no model is run on it."""
    baseline = stage.selections[0].baseline
    if baseline == level:
        return None
    return baseline.key if stage.accepts(baseline, stage.test(Launch(cpus=(baseline.key,)))) else None


def _gpus_in_turn(stage: Stage) -> Iterator[GpuOption]:
    """Best first. One that is known only by its name is measured when its turn comes, which may change the ranking."""
    tried: set[str] = set()
    while option := next((each for each in stage.selections[0].gpus if each.part.key not in tried), None):
        if stage.resolved.source.measure([option.part]):
            said, stage.selections = stage.selections[0].warnings, stage.resolved.select()
            for warning in (each for each in stage.selections[0].warnings if each not in said):
                stage.resolved.reporter.warn(f"{warning}.")
        else:
            tried.add(option.part.key)
            yield option


def _best_gpu(stage: Stage, level: Part) -> GpuLaunch | None:
    for option in _gpus_in_turn(stage):
        if gpu := _try_gpu(stage, option, level):
            return gpu
    choice = stage.resolved.request.preferences.gpu
    if choice.is_named:
        raise _none_passed(stage, f"{choice} part")
    return None


def _test_gpu(stage: Stage, option: GpuOption, level: Part) -> list[Proof]:
    preferences = stage.resolved.request.preferences
    gpu = gpu_launch(option, preferences)
    try:
        return stage.test(Launch(cpus=(level.key,), gpu=gpu, gpu_required=True), stage.models)
    except BuildError as error:
        if preferences.gpu.is_named and option is stage.selections[0].gpus[-1]:
            raise
        return [Proof(failure=f"{error.message}\n{error.hint}")]


def _try_gpu(stage: Stage, option: GpuOption, level: Part) -> GpuLaunch | None:
    """How to launch it, if it passes."""
    resolved = stage.resolved
    proofs = _test_gpu(stage, option, level)
    one_card = on_one_card(option, resolved.variants) if proofs[0].only_copies_failed else None
    if one_card:
        warning = f"Using only {one_card.devices[0].name}, because copies between the cards fail: {proofs[0].failure}"
        option = replace(one_card, warnings=(*option.warnings, warning))
        proofs = _test_gpu(stage, option, level)
    if not stage.accepts(option.part, proofs) or _is_too_slow(stage, option):
        return None
    for warning in option.warnings:
        resolved.reporter.warn(f"{warning}.")
    stage.is_on_one_card = one_card is not None
    stage.notes = [note for proof in proofs for note in proof.notes]
    # An export runs on other machines, and has no `verify` to record their drivers.
    drivers = {} if resolved.request.is_export else driver_marks(stage.directory.root, option.part)
    tested = {"proven": tuple(dict.fromkeys(proofs[0].devices.values())), "drivers": drivers}
    return gpu_launch(option, resolved.request.preferences).model_copy(update=tested)


def _is_too_slow(stage: Stage, option: GpuOption) -> bool:
    """Times the GPU that was just tested, if it is integrated and neither the user nor `tune` chose it."""
    resolved, runtime = stage.resolved, option.part.runtime
    preferences = resolved.request.preferences
    if preferences.gpu.is_named or preferences.fastest_gpu == runtime or not option.is_integrated:
        return False
    limit = resolved.variants.integrated_gpus.slowest
    with resolved.reporter.task(f"Timing {option.part.name}"):
        ratio = times_slower_than_cpu(stage.directory.root, option.launch.backend, limit)
    if ratio:
        reason = f"it took {ratio:.1f} times as long as the CPU; --gpu {runtime} uses it anyway"
        stage.failures.append(Rejection(option.part.name, Cause.TOO_SLOW, reason))
    return ratio is not None


def _test_exported_gpus(stage: Stage, plan: InstallPlan) -> None:
    """Tests each GPU part that this machine has a device for. The others are meant for other machines."""
    resolved, gpus = stage.resolved, plan.parts_of_kind("gpu")
    untested = [gpu.name for gpu in gpus]
    for runtime in dict.fromkeys(gpu.runtime or "auto" for gpu in gpus):
        # The runtime is named, because a launch with no other device also uses one that `auto` would skip.
        preferences = resolved.request.preferences.model_copy(update={"gpu": GpuChoice(runtime=runtime)})
        for option in resolved.preferring(preferences).selectors()[0].rank_gpus(gpus)[0]:
            launch = Launch(cpus=plan.launch.cpus, gpu=gpu_launch(option, preferences), gpu_required=True)
            if failure := failure_in(stage.test(launch)):
                raise NothingFitsError(
                    f"{option.part.name} does not pass on this machine, so nothing was exported: {failure}.",
                    "Run `variantkit doctor`, or leave it out of --gpu. To export for other machines, use --host FILE.",
                )
            untested.remove(option.part.name)
    if untested:
        resolved.reporter.note(f"Not tested, as this machine has no device for it: {', '.join(untested)}.")


def _best_for_other_hosts(stage: Stage) -> InstallPlan:
    """Nothing can be tested here, so each host's best parts are only checked against its profile."""
    resolved, first = stage.resolved, stage.selections[0]
    levels = {next(filter(resolved.source.can_obtain, selection.cpus)) for selection in stage.selections}
    cpus = tuple(level.key for level in resolved.best_first(levels))
    spare = None if first.baseline in levels else first.baseline.key
    # This comes before the other parts, whose build takes far longer.
    _require_fit(stage, obtain_plan(resolved.source, first.core, Launch(cpus=cpus, spare=spare)))
    common, choices = _obtain_gpus(stage)
    launch = Launch(
        cpus=cpus,
        spare=spare,
        gpu=gpu_launch(common, resolved.request.preferences) if common else None,
        gpu_required=resolved.request.requires_gpu,
        unsettled=bool(choices) and common is None,
    )
    plan = stage.plan(launch, [] if common else [option.part for option in choices])
    _require_fit(stage, plan)
    for warning in dict.fromkeys(warning for option in choices for warning in option.warnings):
        resolved.reporter.warn(f"{warning}.")
    return plan


def _require_fit(stage: Stage, plan: InstallPlan) -> None:
    for host, selection in zip(stage.resolved.hosts, stage.selections, strict=True):
        level = next(level for level in selection.cpus if level.key in plan.launch.cpus)
        on_host = plan.launching(Launch(cpus=(level.key,), gpu=plan.launch.gpu if selection.gpus else None))
        refusal = _measured_refusal(on_host, host, stage.resolved)
        if refusal and plan.engine.foreign:
            # Packed binaries were selected by their measured needs, so the cause is what variantkit added to them.
            raise NothingFitsError(
                f"With this variantkit's loader and self-test, it does not run on one of the hosts: {refusal.reason}.",
                "Run this command on that host, or with a variantkit wheel that was built on a system as old.",
            )
        if refusal:
            raise BuiltUnfitError(refusal)


def _obtain_gpus(stage: Stage) -> tuple[GpuOption | None, list[GpuOption]]:
    """The part that serves every host, if there is one, and each host's own choice."""
    while True:
        choices = [selection.gpus[0] for selection in stage.selections if selection.gpus]
        common = common_gpu(stage.resolved.selectors(), stage.selections)
        if all(_obtain_gpu(stage, option.part) for option in ([common] if common else choices)):
            return common, choices


def _obtain_gpu(stage: Stage, part: Part) -> bool:
    """If it cannot be built, the parts of its toolkit are taken out of every host's selection."""
    source = stage.resolved.source
    try:
        source.obtain(with_runtimes([part], source.candidates))
    except BuildError as error:
        if stage.resolved.request.preferences.gpu.is_named:
            raise
        stage.failures.append(Rejection(part.name, Cause.TOOLCHAIN, f"{error.message}\n{error.hint}"))
        failed = (part.runtime, part.generation)
        stage.selections = [
            replace(each, gpus=tuple(gpu for gpu in each.gpus if (gpu.part.runtime, gpu.part.generation) != failed))
            for each in stage.selections
        ]
        return False
    return True
