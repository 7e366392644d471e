"""`variantkit tune`: times the candidates that pass here, and switches only for a gain beyond the noise."""

import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from variantkit.errors import InputError, NothingFitsError
from variantkit.home.home import Home
from variantkit.install.activate import activate, record_of
from variantkit.install.assemble import assembled
from variantkit.install.candidates import CandidateTester
from variantkit.install.gather import gpu_launch
from variantkit.install.launch_table import for_any_machine
from variantkit.install.options import InstallRequest
from variantkit.install.prove import failure_in
from variantkit.install.resolve import Resolved, resolve
from variantkit.model.install.record import InstallPlan, InstallRecord, Launch
from variantkit.reporter import Reporter
from variantkit.selftest.inference import infer
from variantkit.selftest.operators import time_products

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


@dataclass(frozen=True)
class _Contender:
    directory: Path
    contents: InstallPlan
    timing: Timing

    def time_once(self, models: Sequence[Path]) -> None:
        gpu = self.contents.launch.gpu
        if models:
            proof = infer(self.directory, self.contents.engine, models, [])
        else:
            proof = time_products(self.directory, gpu.backend if gpu else "CPU")
        self.timing.failure = proof.failure
        self.timing.seconds.append(proof.seconds)


def _names(contents: InstallPlan) -> tuple[str, str]:
    return contents.cpu.name, (contents.gpu.runtime if contents.gpu else None) or "none"


def _launches(tester: CandidateTester, live: InstallRecord, levels: int) -> list[Launch]:
    preferences = live.request
    usable = list(filter(tester.resolved.source.can_obtain, tester.selection.cpus))
    own = next((part for part in usable if part.name == live.cpu.name), usable[0])
    # The choice is remembered by runtime, so each races with its best part.
    gpus = {option.part.runtime: option for option in reversed(tester.selection.gpus)}
    launches = [
        Launch(cpus=(own.key,), gpu=gpu_launch(option, preferences), gpu_required=True)
        for option in sorted(gpus.values(), key=lambda option: option.order)
    ]
    if not preferences.gpu.is_named:
        rivals = [] if preferences.cpu else usable[:levels]
        launches += [Launch(cpus=(part.key,)) for part in dict.fromkeys([own, *rivals])]
    return launches


def _race(tester: CandidateTester, launches: Sequence[Launch], runs: int) -> list[Timing]:
    models, contenders = tester.resolved.request.models, []
    with ExitStack() as directories:
        for contents in map(tester.gather, launches):
            timing = Timing(*_names(contents), failure=failure_in(tester.test(contents, models)))
            directory = directories.enter_context(assembled(contents, tester.resolved.source))
            contenders.append(_Contender(directory, contents, timing))
        with tester.reporter.task("Timing") as progress:
            for done in range(runs):  # in turns, so that a busy spell slows all alike
                for contender in (each for each in contenders if not each.timing.failure):
                    contender.time_once(models)
                progress(done + 1, runs)
    return [contender.timing for contender in contenders]


def _switch(resolved: Resolved, fastest_cpu: str, fastest_gpu: str | None, reporter: Reporter) -> None:
    fastest = {"fastest_cpu": fastest_cpu, "fastest_gpu": fastest_gpu}
    tuned = resolved.preferring(resolved.request.preferences.model_copy(update=fastest))
    contents = CandidateTester(tuned, tuned.select()[0], reporter).best_passing()
    if tuned.request.preferences.all_levels:
        contents = for_any_machine(contents, tuned)
    activate(record_of(contents, tuned), tuned.source, reporter)


def tune(  # noqa: PLR0913
    engine: str, home: Home, reporter: Reporter, *, models: Sequence[Path], runs: int, levels: int, is_offline: bool
) -> Tuned:
    live = home.live(engine)
    if not live.has_self_test:
        raise InputError(
            f"This {engine} carries no self-test, so candidates cannot be proven.", "Build it from a recipe."
        )
    untuned = live.request.model_copy(update={"fastest_cpu": None, "fastest_gpu": None})
    request = replace(InstallRequest.same_as(live), preferences=untuned, hosts=(), models=models, is_offline=is_offline)
    resolved = resolve(request, home, reporter)
    tester = CandidateTester(resolved, resolved.select()[0], reporter)
    with home.changing(reporter):
        timings = _race(tester, _launches(tester, live, levels), runs)
        if all(timing.failure for timing in timings):
            raise NothingFitsError(f"No candidate passed: {timings[0].failure}.", "Run `variantkit doctor`.")
        current = next((timing for timing in timings if (timing.cpu, timing.gpu) == _names(live)), None)
        chosen = winner(current, timings)
        if chosen is not current:
            # With no GPU in the race, nothing was learnt about one that is added later.
            _switch(resolved, chosen.cpu, chosen.gpu if tester.selection.gpus else None, reporter)
    return Tuned(timings, chosen, chosen is not current)
