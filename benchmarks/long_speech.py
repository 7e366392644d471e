"""whisper on ten minutes of real speech, beside faster-whisper."""

import gzip
import re
import sys
import time

import builds
import published
from harness import WORK, capped, row
from rapidfuzz.distance import Levenshtein
from support import engines
from support.tools import run

SECONDS = 600
G722_BYTES_A_SECOND = 8000
DIGITS = dict(zip("0123456789", "zero one two three four five six seven eight nine".split(), strict=True))  # noqa: SIM905
FASTER_WHISPER = """
import sys
from faster_whisper import WhisperModel
model = WhisperModel(sys.argv[1], device="cpu", compute_type="int8", cpu_threads=2)
print(*(segment.text for segment in model.transcribe(sys.argv[2], language="en", beam_size=5, best_of=5)[0]))
"""


def _speech():
    """The longest of Asterisk's English prompts, spoken by Allison Smith, and their script."""
    folder = WORK / "speech"
    if not folder.exists():
        folder.mkdir()
        run("apt-get", "download", "asterisk-core-sounds-en", "asterisk-core-sounds-en-g722", cwd=folder)
        for package in folder.glob("*.deb"):
            run("dpkg", "--extract", package, folder)
    script = gzip.decompress(next(folder.rglob("core-sounds-en.txt.gz")).read_bytes()).decode()
    sounds, chosen, texts = next(folder.rglob("demo-congrats.g722")).parent, b"", []
    for name, text in sorted(re.findall(r"(?m)^([\w-]+): ([^\[<(\n]+)$", script), key=lambda each: -len(each[1])):
        if len(chosen) < SECONDS * G722_BYTES_A_SECOND and (sounds / f"{name}.g722").exists():
            chosen += (sounds / f"{name}.g722").read_bytes()
            texts.append(text)
    (folder / "all.g722").write_bytes(chosen)
    run("ffmpeg", "-y", "-i", folder / "all.g722", folder / "all.wav")
    return folder / "all.wav", " ".join(texts)


def _words(text):
    return re.findall(r"[a-z']+", re.sub(r"[0-9]", lambda digit: f" {DIGITS[digit[0]]} ", text.lower()))


def _timed(script, *command, env=None):
    started = time.perf_counter()
    heard = capped(*command, env=env).stdout
    return time.perf_counter() - started, 100 * Levenshtein.distance(_words(heard), _words(script)) / len(
        _words(script)
    )


def _for_faster_whisper(name, env):
    folder = WORK / f"ct2-{name}"
    if not folder.exists():
        options = ["--output_dir", folder, "--quantization", "int8", "--copy_files", "tokenizer.json"]
        converter = "ctranslate2.converters.transformers"
        run(sys.executable, "-m", converter, "--model", engines.MODELS[name][1], *options, env=env)
    return folder


def long_speech():
    (audio, script), programs, rows = _speech(), builds.ours("whisper", "portable"), []
    rival, packages = published.faster_whisper()
    env = {"PYTHONPATH": packages}
    for title, name in (("whisper-tiny", "whisper"), ("whisper-small", "whisper-small")):
        theirs = _timed(script, sys.executable, "-c", FASTER_WHISPER, _for_faster_whisper(name, env), audio, env=env)
        models = {"F16": engines.model(name), "q8_0": WORK / f"{title}-q8_0.bin"}
        run(programs / "whisper-quantize", *models.values(), "q8_0")
        for kind, model in models.items():
            seconds, errors = _timed(
                script, programs / "whisper-cli", "-m", model, "-f", audio, "-t", "2", "-otxt", "-of", "-"
            )
            rows += [
                row(f"{title} {kind}", "s", [seconds], rival, [theirs[0]], ">=1"),
                row(f"{title} {kind}, word errors", "%", [errors], rival, [theirs[1]], "<=1"),
            ]
    return rows
