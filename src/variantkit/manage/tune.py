"""`variantkit tune`: times the candidates that pass here, and switches only for a gain beyond the noise."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from variantkit.errors import NothingFitsError
from variantkit.home.home import Home
from variantkit.install.activate import activate
from variantkit.install.candidates import Stage, assemble_best
from variantkit.install.driver import staging
from variantkit.install.launch import gpu_launch
from variantkit.install.options import InstallRequest
from variantkit.install.prove import failure_in
from variantkit.install.resolve import resolve
from variantkit.model.install.record import InstallPlan, InstallRecord, Launch
from variantkit.reporter import Reporter
from variantkit.selftest.inference import time_inference
from variantkit.selftest.operators import Proof, time_products

LEAST_GAIN = 0.03


@dataclass
class Timing:
    cpu: str
    gpu: str
    """A runtime, or `none`."""
    seconds: list[float] = field(default_factory=list)
    failure: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass(frozen=True)
class Tuned:
    timings: list[Timing]
    chosen: Timing
    switched: bool


def winner(current: Timing | None, timings: Sequence[Timing]) -> Timing:
    """Another wins only by LEAST_GAIN, and only if its slowest run beat the current one's fastest."""
    passed = [timing for timing in timings if not timing.failure]
    if current is None or current.failure:
        return min(passed, key=lambda timing: timing.median)
    clear = [
        timing
        for timing in passed
        if max(timing.seconds) < min(current.seconds) and timing.median < current.median * (1 - LEAST_GAIN)
    ]
    return min(clear, key=lambda timing: timing.median, default=current)


def _names(plan: InstallPlan) -> tuple[str, str]:
    return plan.cpu.name, (plan.gpu.runtime if plan.gpu else None) or "none"


def _launches(stage: Stage, live: InstallRecord, levels: int) -> list[Launch]:
    preferences, selection = live.request, stage.selections[0]
    usable = list(filter(stage.resolved.source.can_obtain, selection.cpus))
    own = next((part for part in usable if part.name == live.cpu.name), usable[0])
    # The choice is remembered by runtime, so each races with its best part.
    gpus = {option.part.runtime: option for option in reversed(selection.gpus)}
    launches = [
        Launch(cpus=(own.key,), gpu=gpu_launch(option, preferences), gpu_required=True)
        for option in sorted(gpus.values(), key=lambda option: option.order)
    ]
    if not preferences.gpu.is_named:
        rivals = [] if preferences.cpu else usable[:levels]
        launches += [Launch(cpus=(part.key,)) for part in dict.fromkeys([own, *rivals])]
    return launches


def _time_once(stage: Stage, plan: InstallPlan) -> Proof:
    stage.directory.update(plan)
    if stage.resolved.request.models:
        return time_inference(stage.directory.root, plan.engine, stage.models)
    return time_products(stage.directory.root, plan.launch.gpu.backend if plan.launch.gpu else "CPU")


def _race(stage: Stage, launches: Sequence[Launch], runs: int) -> list[Timing]:
    plans = list(map(stage.plan, launches))
    timings = [Timing(*_names(plan)) for plan in plans]
    # The CPU goes first, because the GPUs' answers are compared with its answer.
    for plan, timing in sorted(zip(plans, timings, strict=True), key=lambda pair: pair[0].gpu is not None):
        timing.failure = failure_in(stage.test(plan.launch, stage.models))
    with stage.resolved.reporter.task("Timing") as progress:
        for done in range(runs):  # in turns, so that a busy moment slows all of them alike
            for plan, timing in zip(plans, timings, strict=True):
                if not timing.failure:
                    proof = _time_once(stage, plan)
                    timing.failure = proof.failure
                    timing.seconds.append(proof.seconds)
            progress(done + 1, runs)
    return timings


def tune(  # noqa: PLR0913
    engine: str,
    home: Home,
    reporter: Reporter,
    *,
    models: Sequence[str | Path],
    runs: int,
    levels: int,
    is_offline: bool,
) -> Tuned:
    live = home.live(engine)
    untuned = live.request.model_copy(update={"fastest_cpu": None, "fastest_gpu": None})
    request = replace(InstallRequest.same_as(live), preferences=untuned, hosts=(), models=models, is_offline=is_offline)
    with staging(resolve(request, home, reporter)) as stage:
        stage.selections = stage.resolved.select_measured(every_gpu=True)
        timings = _race(stage, _launches(stage, live, levels), runs)
        if all(timing.failure for timing in timings):
            raise NothingFitsError(f"No candidate passed: {timings[0].failure}.", "Run `variantkit doctor`.")
        current = next((timing for timing in timings if (timing.cpu, timing.gpu) == _names(live)), None)
        chosen = winner(current, timings)
        if chosen is not current:
            # With no GPU in the race, nothing is known about a GPU that is added later.
            fastest = {"fastest_cpu": chosen.cpu, "fastest_gpu": chosen.gpu if stage.selections[0].gpus else None}
            tuned = stage.preferring(untuned.model_copy(update=fastest))
            assemble_best(tuned)
            activate(tuned)
    return Tuned(timings, chosen, chosen is not current)
