"""Runs an install on its devices, through its own launchers, and says what happened."""

import math
import re
import struct
import tempfile
import time
import wave
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from variantkit.errors import InputError
from variantkit.host.probe import timeout_seconds
from variantkit.model.part import SELFTEST, Engine
from variantkit.model.recipe import PLACEHOLDER
from variantkit.model.record import Record
from variantkit.processes import Outcome, run

MAX_ERROR = 5e-4
_SELFTEST_SECONDS = 300.0
_INFERENCE_SECONDS = 900.0
_SAMPLE_RATE = 16_000
_RESULTS = ("error", "missing", "optional", "skipped", "seconds")


@dataclass
class Proof:
    devices: dict[str, str] = field(default_factory=dict)
    """Descriptions, by ggml's name for each."""
    operators: int = 0
    worst_error: float = 0
    seconds: float = 0
    notes: list[str] = field(default_factory=list)
    failure: str | None = None
    refused_model: bool = False
    """The engine itself turned the model down, which no other CPU level would change."""


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _judge(proof: Proof, event: str, value: str, case: str, device: str) -> str | None:
    """Adds one result to the proof, and returns the fault if it is one."""
    if event == "missing":
        return f"{device} lacks the operator {case}"
    if event == "optional":
        proof.notes.append(f"{device} lacks the operator {case}; engines work without it, more slowly")
    elif event == "seconds":
        proof.seconds += _number(value)
    elif event == "error" and _number(value) <= MAX_ERROR:
        proof.operators += 1
        proof.worst_error = max(proof.worst_error, _number(value))
    elif event == "error":
        return f"{case} gives wrong numbers on {device} (error {value}, limit {MAX_ERROR})"
    return None


def read_proof(outcome: Outcome, backend: str) -> Proof:
    proof, device, case = Proof(), backend, ""
    faults: list[str] = []
    events = [line.partition("\t")[::2] for line in outcome.stdout.splitlines()]
    for event, value in events:
        if event == "device":
            name, _, device = value.partition("\t")
            proof.devices[name] = device
        elif event == "start":
            case = value
        elif event in _RESULTS:
            faults += filter(None, [_judge(proof, event, value, case, device)])
            case = ""
    # The loader's own account: without its advice, which is for a launch.
    if refused := re.findall(r"(?m)^variantkit: (cannot use .*?)\. (?:Using|It was)", outcome.stderr):
        faults = refused
    elif ("done", "") not in events or (proof.devices and not outcome.ok and not faults):
        place = f" in {case} on {device}" if case else ""
        said = "" if outcome.last_words.startswith("load_backend: loaded") else outcome.last_words
        faults.insert(0, f"the self-test {outcome.ending}{place}{f' ({said})' if said else ''}")
    elif not proof.devices:
        faults.append(f"no {backend} device was found")
    proof.failure = "; ".join(faults[:3]) or None
    return proof


def self_test(root: Path, backend: str) -> Proof:
    return read_proof(run([root / "bin" / SELFTEST, backend], timeout=timeout_seconds(_SELFTEST_SECONDS)), backend)


def time_products(root: Path, backend: str, threads: int) -> Proof:
    command = [str(root / "bin" / SELFTEST), backend, str(threads)]
    return read_proof(run(command, timeout=timeout_seconds(_SELFTEST_SECONDS)), backend)


def check_models(engine: Engine, models: Sequence[Path]) -> None:
    if not models:
        return
    if engine.inference is None:
        raise InputError(f"The recipe for {engine.name} has no [inference] table.", "Leave --model out, or add one.")
    if len(models) != (count := engine.inference.model_count):
        raise InputError(f"{engine.name} takes {count} model files, not {len(models)}.", "Give --model once for each.")
    for model in models:
        if not model.is_file():
            raise InputError(f"There is no model file {model}.", "Check --model.")


def _write_tone(path: Path) -> None:
    samples = (int(8000 * math.sin(sample / 10)) for sample in range(2 * _SAMPLE_RATE))
    with wave.open(str(path), "wb") as audio:
        audio.setparams((1, 2, _SAMPLE_RATE, 0, "NONE", ""))
        audio.writeframes(b"".join(struct.pack("<h", sample) for sample in samples))


def infer(root: Path, record: Record, models: Sequence[Path], gpu_devices: Sequence[str]) -> Proof:
    """A short real run. With `gpu_devices`, ggml's names for them, the weights must have sat on one."""
    if (inference := record.engine.inference) is None:
        return Proof(failure="the recipe has no [inference] table")
    with tempfile.TemporaryDirectory(prefix="variantkit-") as scratch:
        files = {"audio": Path(scratch, "tone.wav"), "output": Path(scratch, "output.wav")}
        files |= {name: model.absolute() for name, model in zip(("model", "model2"), models, strict=False)}
        _write_tone(files["audio"])
        arguments = [PLACEHOLDER.sub(lambda found: str(files[found[1]]), argument) for argument in inference.args]
        started = time.perf_counter()
        outcome = run(
            [root / "bin" / inference.program, *arguments],
            cwd=Path(scratch),
            stdin=inference.stdin,
            timeout=timeout_seconds(_INFERENCE_SECONDS),
        )
    proof, log = Proof(seconds=time.perf_counter() - started), outcome.stderr + outcome.stdout
    buffers = list(dict.fromkeys(found[found.lastindex or 0] for found in re.finditer(inference.weights, log)))
    if not outcome.ok:
        proof.refused_model = (outcome.status or 0) > 0
        telling = re.search(r"(?im)^.*(unsupported op|not implemented|GGML_ASSERT|\berror\b|failed).*$", log)
        proof.failure = (
            f"{inference.program} {outcome.ending} ({telling[0].strip()[:400] if telling else outcome.last_words})"
        )
    elif gpu_devices and not any(buffer.startswith(tuple(gpu_devices)) for buffer in buffers):
        proof.failure = f"the weights sat in {', '.join(buffers) or 'no buffer that the log names'}, not on the GPU"
    else:
        proof.notes.append(f"the model ran, with its weights in {', '.join(buffers) or 'memory'}")
    return proof
