"""llama in the usual quantisations, beside upstream's build, ik_llama.cpp and the speed of memory."""

import json
import re
import statistics
from functools import partial
from pathlib import Path

import builds
from harness import WORK, capped, interleaved, row, speed_row
from support import engines
from support.tools import run

HERE = Path(__file__).parent
PHASES = PROMPT, GENERATION = "prompt", "generation"
TOKENS = (128, 24)
MODELS = {f"SmolLM2-1.7B {name}": ("llama-1.7b", name) for name in ("Q4_K_M", "Q5_K_M", "Q6_K", "IQ4_XS", "Q8_0")}
MODELS["Granite 1B-A400M Q4_K_M"] = ("llama-experts", "Q4_K_M")
RARER = (
    ("SmolLM2-135M BF16", ("llama", "BF16"), ()),
    ("Granite 1B-A400M MXFP4", ("llama-experts", "MXFP4_MOE"), ()),
    ("SmolLM2-135M, 1,000 tokens in a Q8_0 cache", ("llama", "Q8_0"), ("-ctk", "q8_0", "-ctv", "q8_0", "-d", "1000")),
)
OURS, IK, MEMORY = "ours", "ik_llama.cpp", "reading memory"
TURNS = 5


def quantised(model, quantisation):
    path = WORK / f"{Path(engines.MODELS[model][-1]).stem}-{quantisation}.gguf"
    if not path.exists():
        unfinished = path.with_suffix(".part")
        run(builds.native("llama").programs / "llama-quantize", engines.model(model), unfinished, quantisation)
        unfinished.rename(path)
    return path


def _llama_bench(programs, model, *options):
    work = ("-m", model, "-p", TOKENS[0], "-n", TOKENS[1], "-r", "1", "-t", "2", "-o", "json", *options)
    output = run(programs / "llama-bench", *work).stdout
    return [test["avg_ts"] for test in json.loads(re.search(r"(?s)\[.*\]", output)[0])]


def _compile_helpers():
    run("cc", "-O2", "-march=native", "-fopenmp", HERE / "bandwidth.c", "-o", WORK / "bandwidth")
    source, libraries = builds.ik_llama_cpp()
    links = [f"-I{source}/include", f"-I{source}/ggml/include", *(f"-Wl,-rpath,{each.parent}" for each in libraries)]
    run("c++", "-O2", HERE / "ik_bench.cpp", "-o", WORK / "ik_bench", *links, *libraries)


def _ik_bench(model, repacks):
    return list(map(float, capped(WORK / "ik_bench", model, *TOKENS, repacks).stdout.split()[-2:]))


def _tokens_that_memory_allows(model):
    """Each token reads every weight once. SmolLM2's embeddings are also its output layer."""
    return [float(run(WORK / "bandwidth").stdout) / model.stat().st_size] * len(PHASES)


def _samples(model):
    """By phase and contender. In each phase, ik_llama.cpp counts with the better of its two settings."""
    contenders = {
        OURS: partial(_llama_bench, builds.ours("llama", "portable"), model),
        builds.NATIVE: partial(_llama_bench, builds.native("llama").programs, model),
        MEMORY: partial(_tokens_that_memory_allows, model),
        "ik": partial(_ik_bench, model, 0),
        "ik, repacking": partial(_ik_bench, model, 1),
    }
    turns, phases = interleaved(contenders, TURNS, warm_up=False), {}
    for place, phase in enumerate(PHASES):
        own = phases[phase] = {name: [each[place] for each in values] for name, values in turns.items()}
        own[IK] = max(own.pop("ik"), own.pop("ik, repacking"), key=statistics.median)
    return phases


def _mean_row(what, all_samples, peer, at_least):
    ours, theirs = (
        [statistics.geometric_mean(turn) for turn in zip(*(each[name] for each in all_samples), strict=True)]
        for name in (OURS, peer)
    )
    return speed_row(what, "tokens/s", ours, peer, theirs, at_least)


def quantisations():
    _compile_helpers()
    measured = {title: _samples(quantised(*model)) for title, model in MODELS.items()}
    rows = []
    for title, phases in measured.items():
        peers = [(PROMPT, builds.NATIVE, 1.5), (PROMPT, IK, 1), (GENERATION, builds.NATIVE, 1), (GENERATION, IK, 1)]
        peers += [(GENERATION, MEMORY, 0.85)] * title.startswith("SmolLM2")
        rows += [
            speed_row(f"{title} {phase}", "tokens/s", phases[phase][OURS], peer, phases[phase][peer], target)
            for phase, peer, target in peers
        ]
    every = [samples for phases in measured.values() for samples in phases.values()]
    return rows + [_mean_row("geometric mean of those twelve", every, peer, 1) for peer in (builds.NATIVE, IK)]


def rarer_types():
    rows = []
    for title, model, options in RARER:
        sides = {OURS: builds.ours("llama", "portable"), builds.NATIVE: builds.native("llama").programs}
        runs = {name: partial(_llama_bench, programs, quantised(*model), *options) for name, programs in sides.items()}
        ours, theirs = (zip(*turns, strict=True) for turns in interleaved(runs, 5, warm_up=False).values())
        rows += [
            speed_row(f"{title}, {phase}", "tokens/s", own, builds.NATIVE, other, 1)
            for phase, own, other in zip(PHASES, ours, theirs, strict=True)
        ]
    return rows


def _perplexity(programs, model, *options):
    text = engines.source_tree("llama") / "tools/server/README.md"
    work = ("-m", quantised(*model), "-f", text, "-c", "512", "--chunks", "4", "-t", "2", *options)
    return [float(re.search(r"PPL = ([0-9.]+)", run(programs / "llama-perplexity", *work).text)[1])]


def perplexity():
    """The last row shows how far rounding alone moves the figure: both of its sides are upstream's."""
    ours, upstreams = builds.ours("llama", "portable"), builds.native("llama").programs
    theirs = {title: _perplexity(upstreams, model) for title, model in MODELS.items()}
    rows = [
        row(f"{title} perplexity", "", _perplexity(ours, model), builds.NATIVE, theirs[title], "<=1.001")
        for title, model in MODELS.items()
    ]
    title, model = [*MODELS.items()][-1]
    again = _perplexity(upstreams, model, "--flash-attn", "off")
    return [*rows, row("the same, by upstream with -fa off", "", again, builds.NATIVE, theirs[title], "<=1.001")]
