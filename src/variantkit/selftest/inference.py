"""Runs the user's own model, and checks its answer."""

import math
import re
import struct
import tempfile
import time
import wave
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from variantkit.config.native_programs import timeout_seconds
from variantkit.errors import InputError
from variantkit.launcher.script import EXIT_UNAVAILABLE
from variantkit.model.recipe.recipe import PLACEHOLDER, SAMPLES, AnswerCheck, Inference
from variantkit.model.release.engine import Engine
from variantkit.selftest.answers import Answer, compare, nonsense_in
from variantkit.selftest.operators import Proof, launcher_in
from variantkit.system.machine import SYSTEM
from variantkit.system.processes import Outcome, run

_INFERENCE_SECONDS = 900.0
_SAMPLE_RATE = 16_000
_NO_TABLE = "the recipe has no [inference] table"


@dataclass
class ModelProof(Proof):
    answer: Answer = field(default_factory=Answer)
    gave_nonsense: bool = False

    @property
    def may_be_models_fault(self) -> bool:
        return self.refused_model or self.crashed_on_model or self.gave_nonsense


def _write_tone(path: Path) -> None:
    samples = (int(8000 * math.sin(sample / 10)) for sample in range(2 * _SAMPLE_RATE))
    with wave.open(str(path), "wb") as audio:
        audio.setparams((1, 2, _SAMPLE_RATE, 0, "NONE", ""))
        audio.writeframes(b"".join(struct.pack("<h", sample) for sample in samples))


def _is_silent(path: Path) -> bool:
    """NaN turns into one and the same sample too. False for a file that is absent or in another format."""
    try:
        with wave.open(str(path), "rb") as audio:
            size, frames = audio.getsampwidth() * audio.getnchannels(), audio.readframes(audio.getnframes())
    except (OSError, EOFError, wave.Error):
        return False
    return frames[size:] == frames[:-size]


def _run_program(root: Path, table: Inference | AnswerCheck, models: Sequence[Path]) -> tuple[Outcome, Answer]:
    with tempfile.TemporaryDirectory(prefix="variantkit-", ignore_cleanup_errors=True) as scratch:
        files = {"audio": Path(scratch, "tone.wav"), "output": Path(scratch, "output.wav")}
        files |= {name: model.absolute() for name, model in zip(("model", "model2"), models, strict=False)}
        if isinstance(table, Inference):
            _write_tone(files["audio"])
        elif table.sample:
            files["input"] = root.absolute() / SAMPLES / table.sample
        else:
            files["input"] = Path(scratch, "input.txt")
            files["input"].write_text(table.text or "", encoding="utf-8", newline="\n")
        paths = {name: str(SYSTEM.plain_path(file)) for name, file in files.items()}
        arguments = [PLACEHOLDER.sub(lambda found: paths.get(found[1], ""), word) for word in table.args]
        outcome = run(
            [launcher_in(root, table.program), *arguments],
            cwd=Path(scratch),
            stdin=table.stdin if isinstance(table, Inference) else "",
            timeout=timeout_seconds(_INFERENCE_SECONDS),
        )
        is_about_tone = any("{audio}" in word for word in table.args)
        return outcome, Answer(outcome.stdout, is_about_tone=is_about_tone, is_silent=_is_silent(files["output"]))


def _read_run(outcome: Outcome, inference: Inference, gpu_devices: Sequence[str]) -> ModelProof:
    log = outcome.stderr + outcome.stdout
    buffers = list(dict.fromkeys(found[found.lastindex or 0] for found in re.finditer(inference.weights, log)))
    proof = ModelProof(buffers=buffers, output=outcome.stdout)
    if not outcome.ok:
        proof.crashed_on_model = outcome.has_crashed
        proof.refused_model = outcome.status not in (None, EXIT_UNAVAILABLE) and not outcome.has_crashed
        telling = re.search(r"(?im)^.*(unsupported op|not implemented|GGML_ASSERT|\berror\b|failed).*$", log)
        proof.failure = (
            f"{inference.program} {outcome.ending} ({telling[0].strip()[:400] if telling else outcome.last_error_line})"
        )
    elif gpu_devices and not any(buffer.startswith(tuple(gpu_devices)) for buffer in buffers):
        proof.failure = f"the weights sat in {', '.join(buffers) or 'no buffer that the log names'}, not on the GPU"
    else:
        proof.notes.append(f"the model ran, with its weights in {', '.join(buffers) or 'memory'}")
    return proof


def time_inference(root: Path, engine: Engine, models: Sequence[Path]) -> Proof:
    """The short run alone. Its answer is not judged."""
    if (inference := engine.inference) is None:
        return Proof(failure=_NO_TABLE)
    started = time.perf_counter()
    proof = _read_run(_run_program(root, inference, models)[0], inference, [])
    proof.seconds = time.perf_counter() - started
    return proof


def _perplexity_in(outcome: Outcome, check: AnswerCheck) -> float | None:
    found = re.search(check.result or "", outcome.stdout) or re.search(check.result or "", outcome.stderr)
    try:
        number = float(found[1]) if found and outcome.ok else None
    except (TypeError, ValueError):
        return None
    return math.nan if number is not None and number <= 0 else number


def _lacking_for(check: AnswerCheck, root: Path) -> str | None:
    """A fork, or packed binaries, may lack the program or the sample."""
    if not launcher_in(root, check.program).exists():
        return check.program
    return check.sample if check.sample and not (root / SAMPLES / check.sample).exists() else None


def _ask(root: Path, inference: Inference, models: Sequence[Path], gpu_devices: Sequence[str]) -> ModelProof:
    check = inference.answer
    lacking = _lacking_for(check, root) if check else None
    is_one_run = check is not None and not lacking and check.program == inference.program
    started = time.perf_counter()
    outcome, answer = _run_program(root, check if check and is_one_run else inference, models)
    proof = _read_run(outcome, inference, gpu_devices)
    proof.seconds = time.perf_counter() - started
    if lacking:
        proof.notes.append(f"its answer can only be checked for nonsense, as this build lacks {lacking}")
    elif check and not proof.failure:
        if not is_one_run:
            outcome, _ = _run_program(root, check, models)
        if check.kind == "transcript":
            answer = replace(answer, text=outcome.stdout, is_about_tone=False, is_transcript=True)
        elif (perplexity := _perplexity_in(outcome, check)) is not None:
            answer = replace(answer, perplexity=perplexity)
        else:
            proof.notes.append(f"its answer can only be checked for nonsense, as {check.program} gave no perplexity")
    proof.answer = answer
    return proof


def infer(
    root: Path, engine: Engine, models: Sequence[Path], gpu_devices: Sequence[str] = (), reference: Answer | None = None
) -> ModelProof:
    """Runs the models and judges the answer, against the CPU's `reference` if there is one.

    With `gpu_devices`, ggml's names for them, the weights must have sat on one.
    """
    if (inference := engine.inference) is None:
        return ModelProof(failure=_NO_TABLE)
    proof = _ask(root, inference, models, gpu_devices)
    if proof.failure:
        return proof
    if nonsense := nonsense_in(proof.answer):
        proof.failure, proof.gave_nonsense = nonsense, True
    elif reference and (comparison := compare(proof.answer, reference, inference.answer)):
        if comparison.agrees:
            proof.notes.append(comparison.remark)
        else:
            proof.failure = f"it gives wrong answers with the model: {comparison.remark}"
    return proof


def bad_model(engine: Engine, models: Sequence[Path], proof: Proof) -> InputError:
    where = f" Models for it: {engine.example.models}" if engine.example else ""
    return InputError(
        f"{engine.name} cannot use {' and '.join(map(str, models))}: {proof.failure}.",
        f"Check that the file is whole and is a model for {engine.name}.{where}",
    )
