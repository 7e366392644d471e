"""Interleaved timing, and the shape of a result."""

import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from support.tools import KEPT, run

WORK = KEPT / "bench"
VARIANTKIT = Path(sys.executable).with_name("variantkit")


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float


def measure(*command, env=None, cwd=None):
    merged = os.environ | {name: str(value) for name, value in (env or {}).items()}
    started = time.perf_counter()
    child = subprocess.Popen(command, env=merged, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode == 0, command
    return Usage(seconds, usage.ru_utime + usage.ru_stime)


def emptied(directory):
    """Returns the variables for a new home and cache in it."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    run("sync")
    return {"VARIANTKIT_HOME": directory / "home", "VARIANTKIT_CACHE": directory / "cache"}


def peak_megabytes(*command, env=None):
    """Through GNU time: a child of this large process would inherit its high-water mark."""
    return int(run("time", "--format", "%M", *command, env=env).stderr.split()[-1]) * 1024 / 1e6


def capped(*command, env=None):
    """For another project's program, which may run away."""
    return run("timeout", "900", "prlimit", f"--data={12 << 30}", *command, env=env)


def interleaved(contenders, runs, fewer=None, warm_up=True):
    """Each contender is a function that returns one sample. They take turns, and one to warm up is not counted."""
    samples = {name: [] for name in contenders}
    for turn in range(not warm_up, runs + 1):
        for name in sorted(contenders, reverse=turn % 2 == 0):
            if turn <= (fewer or {}).get(name, runs):
                samples[name].append(contenders[name]())
    return {name: values[warm_up:] for name, values in samples.items()}


def summary(values):
    return {"median": statistics.median(values), "low": min(values), "high": max(values), "runs": len(values)}


def row(what, unit, ours, beside, theirs, target):
    """`target` is `>=N` for a speed-up or `<=N` for a share of the peer's cost."""
    ours, theirs = summary(ours), summary(theirs)
    ratio = ours["median"] / theirs["median"]
    if target.startswith(">") and not unit.endswith("/s"):
        ratio = 1 / ratio
    bound = float(target[2:])
    met = ratio >= bound if target.startswith(">") else ratio <= bound
    return {
        "what": what,
        "unit": unit,
        "ours": ours,
        "beside": beside,
        "theirs": theirs,
        "ratio": ratio,
        "target": target,
        "met": met,
    }


def speed_row(what, unit, ours, beside, theirs, at_least):
    """A machine's speed drifts, so each turn gives a ratio. Their median must reach the target beyond the noise."""
    ratios = [own / other if unit.endswith("/s") else other / own for own, other in zip(ours, theirs, strict=False)]
    resample = random.Random(0).choices
    cuts = statistics.quantiles((statistics.median(resample(ratios, k=len(ratios))) for _ in range(2000)), n=40)
    judged = {"ratio": statistics.median(ratios), "interval": [cuts[0], cuts[-1]], "met": cuts[0] >= at_least}
    return row(what, unit, ours, beside, theirs, f">={at_least}") | judged


def limit(what, unit, values, most):
    return row(what, unit, values, "the limit", [most], "<=1")
