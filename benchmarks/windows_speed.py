"""whisper's parts for Windows, under Wine, beside those for Linux."""

import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

import builds
from harness import interleaved, speed_row
from support import engines
from support.tools import BUILD_CACHE, KEPT, REPOSITORY, run, vk
from support.wine import PLATFORM, running_wine

LEVEL = "haswell"
HOST = REPOSITORY / "tests/cases/hosts/windows-laptop.json"


def _exported(out):
    layout = KEPT / "cache" / "windows-parts"
    vk("build", "whisper", "--platform", PLATFORM, "--cpu", LEVEL, "--quick", "--out", layout, env=BUILD_CACHE)
    choices = ["--from", f"oci:{layout}", "--host", HOST, "--gpu", "none", "--cpu", LEVEL]
    vk("export", "whisper", "--format", "dir", "--out", out, *choices)
    return out / "run.exe"


def _seconds(start, program, model, audio):
    """By whisper's own clock, which leaves out the start of Wine."""
    done = start(program, "-m", model, "-f", audio, "-t", "2")
    assert engines.JFK in done.stdout
    assert LEVEL in done.stderr
    return float(re.search(r"total time = +([0-9.]+) ms", done.stderr)[1]) / 1000


def under_wine():
    on_linux, rows = builds.ours_at(LEVEL, "whisper", "portable") / "whisper-cli", []
    with tempfile.TemporaryDirectory() as scratch, running_wine(Path(scratch)) as wine:
        on_windows = _exported(Path(scratch, "whisper"))
        for what, name, runs in (("whisper-tiny", "whisper", 101), ("whisper-small", "whisper-small", 41)):
            files = [Path(shutil.copy(file, scratch)) for file in (engines.model(name), engines.speech())]
            contenders = {
                "wine": partial(_seconds, wine.run, on_windows, *files),
                "linux": partial(_seconds, run, on_linux, *files),
            }
            samples = interleaved(contenders, runs)
            rows.append(speed_row(f"{what} at {LEVEL}", "s", samples["wine"], "ours on Linux", samples["linux"], 0.85))
    return rows
