"""Runs an install on its devices, through its own launchers, and says what happened."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from variantkit.config.settings import timeout_seconds
from variantkit.model.part import SELFTEST
from variantkit.processes import Outcome, run

MAX_ERROR = 5e-4
_SELFTEST_SECONDS = 300.0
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
    crashed_on_model: bool = False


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
