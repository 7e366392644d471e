"""llama in the usual quantisations, beside upstream's build, ik_llama.cpp and the speed of memory."""

import json
import re
import statistics
from functools import partial
from pathlib import Path

import builds
import published
from harness import WORK, capped, interleaved, limit, speed_row
from support import engines
from support.tools import run

HERE = Path(__file__).parent
PHASES = PROMPT, GENERATION = "prompt", "generation"
TOKENS = (128, 24)
MODELS = {f"SmolLM2-1.7B {name}": ("llama-1.7b", name) for name in ("Q4_K_M", "Q5_K_M", "Q6_K", "IQ4_XS", "Q8_0")}
MODELS["Granite 1B-A400M Q4_K_M"] = ("llama-experts", "Q4_K_M")
OURS, MEMORY = "ours", "reading memory"


def quantised(model, quantisation):
    path = WORK / f"{Path(engines.MODELS[model][-1]).stem}-{quantisation}.gguf"
    if not path.exists():
        unfinished = path.with_suffix(".part")
        run(builds.native("llama").programs / "llama-quantize", engines.model(model), unfinished, quantisation)
        unfinished.rename(path)
    return path


def _llama_bench(programs, model):
    work = ("-m", model, "-p", TOKENS[0], "-n", TOKENS[1], "-r", "1", "-t", "2", "-o", "json")
    output = run(programs / "llama-bench", *work).stdout
    return [test["avg_ts"] for test in json.loads(re.search(r"(?s)\[.*\]", output)[0])]


def _ik_bench():
    title, folder = published.ik_llama_cpp()
    links = [f"-I{folder}/include", f"-L{folder}/ik_llama_cpp/lib", f"-Wl,-rpath,{folder}/ik_llama_cpp/lib", "-lllama"]
    run("c++", "-O2", HERE / "ik_bench.cpp", "-o", WORK / "ik_bench", *links, "-Wl,--allow-shlib-undefined")

    def speeds(model, repacks):
        return list(map(float, capped(WORK / "ik_bench", model, *TOKENS, repacks).stdout.split()[-2:]))

    return title, speeds


def _tokens_that_memory_allows(model):
    """Each token reads every weight once. SmolLM2's embeddings are also its output layer."""
    return [float(run(WORK / "bandwidth").stdout) / model.stat().st_size] * len(PHASES)


def _samples(model, ik, ik_speeds):
    """By phase and contender. In each phase, ik_llama.cpp counts with the better of its two settings."""
    contenders = {
        OURS: partial(_llama_bench, builds.ours("llama", "portable"), model),
        builds.NATIVE: partial(_llama_bench, builds.native("llama").programs, model),
        MEMORY: partial(_tokens_that_memory_allows, model),
        "ik": partial(ik_speeds, model, 0),
        "ik, repacking": partial(ik_speeds, model, 1),
    }
    turns, phases = interleaved(contenders, 3, warm_up=False), {}
    for place, phase in enumerate(PHASES):
        own = phases[phase] = {name: [each[place] for each in values] for name, values in turns.items()}
        own[ik] = max(own.pop("ik"), own.pop("ik, repacking"), key=statistics.median)
    return phases


def _mean_row(what, all_samples, peer, at_least):
    ours, theirs = (
        [statistics.geometric_mean(turn) for turn in zip(*(each[name] for each in all_samples), strict=True)]
        for name in (OURS, peer)
    )
    return speed_row(what, "tokens/s", ours, peer, theirs, at_least)


def quantisations():
    run("cc", "-O2", "-march=native", "-fopenmp", HERE / "bandwidth.c", "-o", WORK / "bandwidth")
    ik, ik_speeds = _ik_bench()
    measured = {title: _samples(quantised(*model), ik, ik_speeds) for title, model in MODELS.items()}
    rows = []
    for title, phases in measured.items():
        peers = [(PROMPT, builds.NATIVE, 1.5), (PROMPT, ik, 1), (GENERATION, builds.NATIVE, 1), (GENERATION, ik, 1)]
        peers += [(GENERATION, MEMORY, 0.85)] * title.startswith("SmolLM2")
        rows += [
            speed_row(f"{title} {phase}", "tokens/s", phases[phase][OURS], peer, phases[phase][peer], target)
            for phase, peer, target in peers
        ]
    every = [samples for phases in measured.values() for samples in phases.values()]
    return rows + [_mean_row("geometric mean of those twelve", every, peer, 1) for peer in (builds.NATIVE, ik)]


def _perplexity(programs, model):
    text = engines.source_tree("llama") / "tools/server/README.md"
    said = run(programs / "llama-perplexity", "-m", model, "-f", text, "-c", "512", "--chunks", "2", "-t", "2").text
    return float(re.search(r"PPL = ([0-9.]+)", said)[1])


def perplexity():
    rows = []
    for title, model in MODELS.items():
        sides = (builds.ours("llama", "portable"), builds.native("llama").programs)
        ours, theirs = (_perplexity(programs, quantised(*model)) for programs in sides)
        row = limit(f"{title}, from upstream's perplexity", "%", [100 * abs(ours / theirs - 1)], 0.1)
        rows.append(row | {"perplexities": [ours, theirs]})
    return rows
