"""llama, from both toolchains, beside other builds."""

import json
import re
import statistics
import sys
from functools import partial
from pathlib import Path

import builds
import published
from harness import WORK, interleaved, speed_row
from support import engines
from support.tools import run

PEER_BENCH = Path(__file__).with_name("peer_bench.py")
PHASES = ("prompt", "generation")


def _llama_bench(program, model, prompt, generated):
    output = run(program, "-m", model, "-p", prompt, "-n", generated, "-r", "1", "-t", "2", "-o", "json").stdout
    return [test["avg_ts"] for test in json.loads(re.search(r"(?s)\[.*\]", output)[0])]


def _peer_bench(python, package, env, *work):
    return [float(speed) for speed in run(python, PEER_BENCH, package, *work, env=env).stdout.split()[-2:]]


def _contenders():
    programs = {name: builds.ours("llama", name).programs for name in builds.TOOLCHAINS}
    programs[builds.NATIVE] = builds.native("llama").programs
    (node, libraries), (cyllama, directory, python) = published.node_llama_cpp(), published.cyllama()
    return {name: partial(_llama_bench, folder / "llama-bench") for name, folder in programs.items()} | {
        node: partial(_peer_bench, sys.executable, libraries, {}),
        cyllama: partial(_peer_bench, python, "cyllama", {"PYTHONPATH": directory}),
    }


def _quantised(model, quantisation):
    path = WORK / f"{Path(engines.MODELS[model][-1]).stem}-{quantisation}.gguf"
    if not path.exists():
        unfinished = path.with_suffix(".part")
        run(builds.native("llama").programs / "llama-quantize", engines.model(model), unfinished, quantisation)
        unfinished.rename(path)
    return path


def _speeds(title, model, quantisations, tokens, runs):
    """For each quantisation and phase, each contender's samples."""
    speeds = {}
    for quantisation in quantisations:
        work = (_quantised(model, quantisation), *tokens)
        samples = interleaved({name: partial(bench, *work) for name, bench in _contenders().items()}, runs)
        for place, phase in enumerate(PHASES):
            by_name = {name: [sample[place] for sample in values] for name, values in samples.items()}
            speeds[f"{title} {quantisation} {phase}"] = by_name
    return speeds


def _rows(what, samples):
    def beside(toolchain, peer):
        return speed_row(f"{what} ({toolchain})", "tokens/s", samples[toolchain], peer, samples[peer], 1)

    packages = samples.keys() - {*builds.TOOLCHAINS, builds.NATIVE}
    fastest = max(packages, key=lambda name: statistics.median(samples[name]))
    return [beside(toolchain, peer) for peer in (builds.NATIVE, fastest) for toolchain in builds.TOOLCHAINS]


def _geometric_means(speeds, name):
    return [statistics.geometric_mean(turn) for turn in zip(*(each[name] for each in speeds.values()), strict=True)]


def llama():
    speeds = _speeds("SmolLM2-135M", "llama", ("Q8_0", "Q4_0", "Q4_K_M"), (256, 64), 11)
    native = _geometric_means(speeds, builds.NATIVE)
    means = [
        speed_row(
            f"geometric mean of the six ({name})",
            "tokens/s",
            _geometric_means(speeds, name),
            builds.NATIVE,
            native,
            1.1,
        )
        for name in builds.TOOLCHAINS
    ]
    return [row for what, samples in speeds.items() for row in _rows(what, samples)] + means


def larger_llama():
    speeds = _speeds("SmolLM2-1.7B", "llama-1.7b", ("Q4_K_M",), (64, 16), 7)
    return [row for what, samples in speeds.items() for row in _rows(what, samples)]
