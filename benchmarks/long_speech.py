"""whisper on ten minutes of real speech, beside faster-whisper."""

import gzip
import random
import re
import statistics
import sys
import time
from itertools import groupby

import builds
import published
from harness import WORK, capped, row, speed_row
from rapidfuzz.distance import Levenshtein
from support import engines
from support.tools import run

SECONDS = 600
G722_BYTES_A_SECOND = 8000
DIGITS = dict(zip("0123456789", "zero one two three four five six seven eight nine".split(), strict=True))  # noqa: SIM905
OUR_OPTIONS = ("-t", "2", "-otxt", "-of", "-")
FASTER_WHISPER = """
import sys
from faster_whisper import WhisperModel
model = WhisperModel(sys.argv[1], device="cpu", compute_type="int8", cpu_threads=2)
print(*(segment.text for segment in model.transcribe(sys.argv[2], language="en", beam_size=5, best_of=5)[0]))
"""


def _prompts():
    """The longest of Asterisk's English prompts, spoken by Allison Smith: each one's sound and script."""
    folder = WORK / "speech"
    if not folder.exists():
        folder.mkdir()
        run("apt-get", "download", "asterisk-core-sounds-en", "asterisk-core-sounds-en-g722", cwd=folder)
        for package in folder.glob("*.deb"):
            run("dpkg", "--extract", package, folder)
    script = gzip.decompress(next(folder.rglob("core-sounds-en.txt.gz")).read_bytes()).decode()
    sounds, chosen = next(folder.rglob("demo-congrats.g722")).parent, []
    for name, text in sorted(re.findall(r"(?m)^([\w-]+): ([^\[<(\n]+)$", script), key=lambda each: -len(each[1])):
        file = sounds / f"{name}.g722"
        if sum(len(sound) for sound, _ in chosen) < SECONDS * G722_BYTES_A_SECOND and file.exists():
            chosen.append((file.read_bytes(), text))
    return chosen


def _recording(turn):
    """One skipped sentence decides a turn, and which is skipped depends on the order. So each turn has its own."""
    prompts, file = _prompts(), WORK / f"speech/{turn}.g722"
    random.Random(turn).shuffle(prompts)
    file.write_bytes(b"".join(sound for sound, _ in prompts))
    run("ffmpeg", "-y", "-i", file, file.with_suffix(".wav"))
    return file.with_suffix(".wav"), _words(" ".join(text for _, text in prompts))


def _words(text):
    return re.findall(r"[a-z']+", re.sub(r"[0-9]", lambda digit: f" {DIGITS[digit[0]]} ", text.lower()))


def _word_errors(script, heard):
    """`voice mail` for `voicemail` is none."""
    errors = 0
    for _, stretch in groupby(Levenshtein.opcodes(script, heard), key=lambda step: step.tag == "equal"):
        steps = list(stretch)
        said, written = script[steps[0].src_start : steps[-1].src_end], heard[steps[0].dest_start : steps[-1].dest_end]
        errors += Levenshtein.distance(said, written) if "".join(said) != "".join(written) else 0
    return errors


def _timed(command, recording, env):
    audio, script = recording
    started = time.perf_counter()
    heard = capped(*command, audio, env=env).stdout
    return time.perf_counter() - started, 100 * _word_errors(script, _words(heard)) / len(script)


def _for_faster_whisper(name, env):
    folder = WORK / f"ct2-{name}"
    if not folder.exists():
        options = ["--output_dir", folder, "--quantization", "int8", "--copy_files", "tokenizer.json"]
        converter = "ctranslate2.converters.transformers"
        run(sys.executable, "-m", converter, "--model", engines.MODELS[name][1], *options, env=env)
    return folder


def long_speech():
    programs, rows = builds.ours("whisper", "portable"), []
    rival, packages = published.faster_whisper()
    env = {"PYTHONPATH": packages}
    for title, name, count in (("whisper-tiny", "whisper", 3), ("whisper-small", "whisper-small", 2)):
        models = {"F16": engines.model(name), "q8_0": WORK / f"{title}-q8_0.bin"}
        run(programs / "whisper-quantize", *models.values(), "q8_0")
        commands = {kind: (programs / "whisper-cli", *OUR_OPTIONS, "-m", model, "-f") for kind, model in models.items()}
        commands[rival] = (sys.executable, "-c", FASTER_WHISPER, _for_faster_whisper(name, env))
        turns = [
            {who: _timed(command, recording, env) for who, command in commands.items()}
            for recording in map(_recording, range(count))
        ]
        seconds = {who: [turn[who][0] for turn in turns] for who in commands}
        errors = {who: [statistics.mean(turn[who][1] for turn in turns)] for who in commands}
        for kind in models:
            by_turn = {"turns": [[turn[who][1] for who in (kind, rival)] for turn in turns]}
            rows += [
                speed_row(f"{title} {kind}", "s", seconds[kind], rival, seconds[rival], 1),
                row(f"{title} {kind}, word errors", "%", errors[kind], rival, errors[rival], "<=1") | by_turn,
            ]
    return rows
