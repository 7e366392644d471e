"""whisper on a short recording, beside other builds."""

import sys
import time
from functools import partial

import builds
import published
from harness import interleaved, speed_row
from support import engines
from support.tools import run

PYWHISPER = """
import sys, time
from pywhispercpp.model import Model
started = time.perf_counter()
model = Model(sys.argv[1], params_sampling_strategy=1, n_threads=2, beam_search={"beam_size": 5, "patience": -1})
text = "".join(segment.text for segment in model.transcribe(sys.argv[2]))
print(time.perf_counter() - started, text)
"""


class Transcriber:
    """A contender. It keeps what it last printed."""

    def __init__(self, program, model, **env):
        self.command = [program, "-m", engines.model(model), "-f", _audio(), "-t", "2"]
        self.env = env

    def __call__(self):
        started = time.perf_counter()
        self.done = run(*self.command, env=self.env)
        return time.perf_counter() - started

    @property
    def features(self):
        return {name for name in ("SSSE3", "AVX", "F16C", "AVX2") if f" {name} = 1 " in self.done.stderr}


def _audio():
    return engines.speech()


def _wheel_seconds(directory):
    command = [sys.executable, "-c", PYWHISPER, engines.model("whisper"), _audio()]
    seconds, text = run(*command, env={"PYTHONPATH": directory}).stdout.split(" ", 1)
    assert engines.JFK in text
    return float(seconds)


def _beside_upstream(what, ours, upstream, title, target, runs):
    samples = interleaved(ours | {title: upstream}, runs)
    assert engines.JFK in upstream.done.stdout
    # Upstream's flash attention attends to padding, which moves a timestamp.
    exact = run(*upstream.command, "--no-flash-attn", env=upstream.env).stdout
    for transcriber in ours.values():
        assert (transcriber.done.stdout, transcriber.features) == (exact, upstream.features)
    return [speed_row(f"{what} ({name})", "s", samples[name], title, samples[title], target) for name in ours]


def _ours(model, toolchain):
    return Transcriber(builds.ours("whisper", toolchain) / "whisper-cli", model)


def whisper():
    rows = []
    for what, model, target, runs in (
        ("whisper-tiny", "whisper", 1.5, 21),
        ("whisper-small", "whisper-small", 1.25, 7),
    ):
        ours = {"portable": _ours(model, "portable")}
        native = Transcriber(builds.native("whisper").programs / "whisper-cli", model)
        rows += _beside_upstream(what, ours, native, builds.NATIVE, target, runs)
    return rows


def packaged_whispers():
    (forge, program), (wheel, directory) = published.conda("whisper.cpp=1.8.3", "whisper-cli"), published.pywhispercpp()
    peers = {forge: Transcriber(program, "whisper"), wheel: partial(_wheel_seconds, directory)}
    samples = interleaved(peers | {"ours": _ours("whisper", "portable")}, 7, fewer={forge: 2})
    return [speed_row("whisper-tiny (portable)", "s", samples["ours"], name, samples[name], 1) for name in peers]


def old_cpus():
    rows = []
    for level in ("sse42", "sandybridge"):
        ours = {
            toolchain: Transcriber(builds.ours_at(level, "whisper", toolchain) / "whisper-cli", "whisper")
            for toolchain in builds.TOOLCHAINS
        }
        program = builds.native("whisper").programs / "whisper-cli"
        upstream = Transcriber(program, "whisper", LD_LIBRARY_PATH=builds.upstream_module(level, "whisper"))
        rows += _beside_upstream(f"whisper-tiny at {level}", ours, upstream, f"upstream's {level}", 2, 5)
    return rows
