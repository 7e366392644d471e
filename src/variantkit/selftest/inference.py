"""A short run of the user's own model."""

import math
import re
import struct
import tempfile
import time
import wave
from collections.abc import Sequence
from pathlib import Path

from variantkit.config.native_programs import timeout_seconds
from variantkit.errors import InputError
from variantkit.launcher.script import EXIT_UNAVAILABLE
from variantkit.model.recipe.recipe import PLACEHOLDER
from variantkit.model.release.engine import Engine
from variantkit.selftest.operators import Proof
from variantkit.system.processes import run

_INFERENCE_SECONDS = 900.0
_SAMPLE_RATE = 16_000


def _write_tone(path: Path) -> None:
    samples = (int(8000 * math.sin(sample / 10)) for sample in range(2 * _SAMPLE_RATE))
    with wave.open(str(path), "wb") as audio:
        audio.setparams((1, 2, _SAMPLE_RATE, 0, "NONE", ""))
        audio.writeframes(b"".join(struct.pack("<h", sample) for sample in samples))


def infer(root: Path, engine: Engine, models: Sequence[Path], gpu_devices: Sequence[str]) -> Proof:
    """A short real run. With `gpu_devices`, ggml's names for them, the weights must have sat on one."""
    if (inference := engine.inference) is None:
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
    proof.buffers, proof.output = buffers, outcome.stdout
    if not outcome.ok:
        status = outcome.status or 0
        proof.refused_model, proof.crashed_on_model = status > 0 and status != EXIT_UNAVAILABLE, status < 0
        telling = re.search(r"(?im)^.*(unsupported op|not implemented|GGML_ASSERT|\berror\b|failed).*$", log)
        proof.failure = (
            f"{inference.program} {outcome.ending} ({telling[0].strip()[:400] if telling else outcome.last_error_line})"
        )
    elif gpu_devices and not any(buffer.startswith(tuple(gpu_devices)) for buffer in buffers):
        proof.failure = f"the weights sat in {', '.join(buffers) or 'no buffer that the log names'}, not on the GPU"
    else:
        proof.notes.append(f"the model ran, with its weights in {', '.join(buffers) or 'memory'}")
    return proof


def bad_model(engine: Engine, models: Sequence[Path], proof: Proof) -> InputError:
    where = f" Models for it: {engine.example.models}" if engine.example else ""
    return InputError(
        f"{engine.name} cannot use {' and '.join(map(str, models))}: {proof.failure}.",
        f"Check that the file is whole and is a model for {engine.name}.{where}",
    )
