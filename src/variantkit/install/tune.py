"""`variantkit tune`: times the candidates that pass here, and switches only for a gain beyond the noise."""

import os
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from variantkit.errors import InputError, NothingFitsError
from variantkit.events import Reporter
from variantkit.install.home import Home
from variantkit.install.inference import check_models, infer
from variantkit.install.installer import Installer, commit
from variantkit.install.lifecycle import same_release
from variantkit.install.proof import time_products
from variantkit.install.staging import staged
from variantkit.install.trials import Trials
from variantkit.model.part import SELFTEST
from variantkit.model.record import Launch, Record
from variantkit.select import Selection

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


def _contenders(selection: Selection, trials: Trials, live: Record, levels: int) -> list[Launch]:
    request = live.request
    usable = [part for part in selection.cpus if trials.supply.can_obtain(part)]
    own = next((part for part in usable if part.name == live.cpu.name), usable[0])
    launches = [Launch(cpus=(own.key,), gpu=trials.gpu_launch(option), gpu_required=True) for option in selection.gpus]
    if not request.gpu.is_named:
        launches += [
            Launch(cpus=(part.key,)) for part in dict.fromkeys([own, *([] if request.cpu else usable[:levels])])
        ]
    return launches


def _time_once(root: Path, record: Record, timing: Timing, models: Sequence[Path]) -> None:
    threads = min(4, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    backend = record.launch.gpu.backend if record.launch.gpu else "CPU"
    proof = infer(root, record, models, []) if models else time_products(root, backend, threads)
    timing.failure = proof.failure
    timing.seconds.append(proof.seconds)


def tune(engine: str, home: Home, reporter: Reporter, *, models: Sequence[Path], runs: int, levels: int) -> Tuned:  # noqa: PLR0913
    live = home.live(engine)
    check_models(live.engine, models)
    if not live.holds(f"lib/{SELFTEST}"):
        raise InputError(
            f"This {engine} carries no self-test, so candidates cannot be proven.", "Build it from a recipe."
        )
    untuned = live.request.model_copy(update={"fastest_cpu": None, "fastest_gpu": None})
    wish = replace(same_release(live), request=untuned, hosts=(), models=models)
    installer = Installer(wish, home, reporter)
    supply = installer.supply()
    (selection,) = installer.selections(supply)
    with home.changing(reporter), ExitStack() as stages:
        trials, entries = installer.trials(supply), []
        for launch in _contenders(selection, trials, live, levels):
            record = trials.record(selection.core, launch)
            timing = Timing(record.cpu.name, (record.gpu.runtime if record.gpu else None) or "none")
            timing.failure = trials.prove(record, installer.hosts[0]).failure
            entries.append((stages.enter_context(staged(record, supply)), record, timing))
        with reporter.task("Timing") as progress:
            for done in range(runs):  # in turns, so that a busy spell slows all alike
                for root, record, timing in (entry for entry in entries if not entry[2].failure):
                    _time_once(root, record, timing, models)
                progress(done + 1, runs)
        timings = [timing for _, _, timing in entries]
        if all(timing.failure for timing in timings):
            raise NothingFitsError(f"No candidate passed: {timings[0].failure}.", "Run `variantkit doctor`.")
        now = (live.cpu.name, live.gpu.runtime if live.gpu else "none")
        current = next((timing for timing in timings if (timing.cpu, timing.gpu) == now), None)
        if (chosen := winner(current, timings)) is not current:
            # With no GPU in the race, nothing was learnt about one that is added later.
            fastest = {"fastest_cpu": chosen.cpu, "fastest_gpu": chosen.gpu if selection.gpus else None}
            installer.wish = replace(wish, request=untuned.model_copy(update=fastest))
            commit(installer.trials(supply).run(installer.selections(supply)[0], installer.hosts[0]), supply, reporter)
    return Tuned(timings, chosen, chosen is not current)
