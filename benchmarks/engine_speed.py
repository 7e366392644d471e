"""The engines, as published (the portable toolchain), beside other builds."""

import json
import re
import sys
import time
from functools import partial

from harness import WORK, interleaved, row
from support import engines
from support.tools import BUILD_CACHE, run, vk

NATIVE = "upstream's defaults"
PYWHISPER = """
import sys, time
from pywhispercpp.model import Model
started = time.perf_counter()
model = Model(sys.argv[1], params_sampling_strategy=1, n_threads=2, beam_search={"beam_size": 5, "patience": -1})
text = "".join(segment.text for segment in model.transcribe(sys.argv[2]))
print(time.perf_counter() - started, text)
"""


def ours(engine):
    env = BUILD_CACHE | {"VARIANTKIT_HOME": WORK / "home"}
    vk("toolchain", "portable", env=env)
    vk("install", engine, "--gpu", "none", "--toolchain", "portable", env=env)
    return WORK / "home/engines" / engine / "bin"


def native(engine, program, *options):
    tree = WORK / f"native-{engine}"
    if not (tree / "bin" / program).exists():
        run("cmake", "-G", "Ninja", "-S", engines.source_tree(engine), "-B", tree, *options)
        run("cmake", "--build", tree, "--target", program)
    return tree / "bin" / program


def conda(package, program):
    prefix = WORK / f"conda-{program}"
    if not prefix.exists():
        run("micromamba", "create", "-qy", "-c", "conda-forge", "-p", prefix, package)
    version = next(prefix.glob(f"conda-meta/{package.partition('=')[0]}-*.json")).name.split("-")[1]
    return f"conda-forge {version}", prefix / "bin" / program


def whisper():
    files = [engines.model("whisper"), engines.source_tree("whisper") / "samples/jfk.wav"]
    transcripts = {}

    def transcribe(name, program):
        started = time.perf_counter()
        transcripts[name] = run(program, "-m", files[0], "-f", files[1], "-t", "2").stdout
        return time.perf_counter() - started

    def wheel():
        seconds, text = run(sys.executable, "-c", PYWHISPER, *files, env={"PYTHONPATH": WORK / "wheel"}).stdout.split(
            " ", 1
        )
        assert engines.JFK in text
        return float(seconds)

    if not (WORK / "wheel").exists():
        run(
            sys.executable,
            "-m",
            "pip",
            "install",
            "--only-binary",
            ":all:",
            "--target",
            WORK / "wheel",
            "pywhispercpp==1.5.1",
        )
    forge, forge_program = conda("whisper.cpp=1.8.3", "whisper-cli")
    programs = {
        "ours": ours("whisper").with_name("run.sh"),
        NATIVE: native("whisper", "whisper-cli"),
        forge: forge_program,
    }
    contenders = {name: partial(transcribe, name, program) for name, program in programs.items()}
    samples = interleaved(contenders | {"the pywhispercpp 1.5.1 wheel": wheel}, 21, fewer={forge: 2})
    assert transcripts["ours"] == transcripts[NATIVE]
    assert engines.JFK in transcripts["ours"]
    own = samples.pop("ours")
    return [
        row("whisper-tiny on jfk.wav", "s", own, name, values, ">=1.25" if name == NATIVE else ">=1")
        for name, values in samples.items()
    ]


def _tokens_per_second(program, model):
    output = run(program, "-m", model, "-p", "256", "-n", "64", "-r", "1", "-t", "2", "-o", "json").stdout
    return [test["avg_ts"] for test in json.loads(re.search(r"(?s)\[.*\]", output)[0])]


def llama():
    directory = ours("llama")
    forge, forge_program = conda("llama.cpp=*=cpu*", "llama-bench")
    programs = {
        "ours": directory / "llama-bench",
        NATIVE: native("llama", "llama-bench", "-DLLAMA_USE_PREBUILT_UI=OFF"),
        forge: forge_program,
    }
    rows = []
    for quantisation in ("Q8_0", "Q4_0"):
        if not (model := WORK / f"smollm2-{quantisation}.gguf").exists():
            run(directory / "llama-quantize", engines.model("llama"), model, quantisation)
        contenders = {name: partial(_tokens_per_second, program, model) for name, program in programs.items()}
        samples = interleaved(contenders, 31, fewer={forge: 7})
        for place, phase in enumerate(("prompt", "generation")):
            speeds = {name: [sample[place] for sample in values] for name, values in samples.items()}
            rows += [
                row(f"SmolLM2 {quantisation} {phase}", "tokens/s", speeds["ours"], name, speeds[name], ">=1")
                for name in (NATIVE, forge)
            ]
    return rows
