"""Runs the self-test of an assembled directory through its own launcher, and reads its report."""

import math
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from variantkit.config.native_programs import timeout_seconds
from variantkit.model.release.part import SELFTEST
from variantkit.system.processes import Outcome, run

MAX_ERROR = 5e-4
_SELFTEST_SECONDS = 300.0
_FAULTS_SHOWN = 3
_TIMED_THREADS = 4
# Two lines of fixed form on stderr: the loader's (docs/formats.md) and ggml's.
_LOADER_REFUSAL = re.compile(r"(?m)^variantkit: cannot use [^:]+: (?P<reason>.*?)\. (?:Using|It was)")
_MODULE_LOADED = re.compile(r"(?m)^load_backend: loaded .*")
_RESULTS = ("error", "missing", "optional", "skipped", "seconds")


@dataclass(frozen=True)
class OperatorResult:
    device: str
    """ggml's name for it."""
    operator: str
    outcome: str
    """passed, wrong, missing, optional (missing, and not needed), skipped or unfinished."""
    error: float | None = None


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
    results: list[OperatorResult] = field(default_factory=list)
    buffers: list[str] = field(default_factory=list)
    """Where a model's weights sat."""
    output: str | None = None
    """The stdout of a model's run; None for a self-test."""


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _operator_result(device: str, case: str, event: str, value: str) -> OperatorResult:
    if event != "error":
        return OperatorResult(device, case, event)
    error = _number(value)
    outcome = "passed" if error <= MAX_ERROR else "wrong"
    return OperatorResult(device, case, outcome, error if math.isfinite(error) else None)  # JSON has no NaN


def _operator_results(report: str) -> list[OperatorResult]:
    results, device = [], ""
    for line in report.splitlines():
        event, _, value = line.partition("\t")
        if event == "device":
            device = value.partition("\t")[0]
        elif event == "start":
            results.append(OperatorResult(device, value, "unfinished"))
        elif event in _RESULTS and results:
            results[-1] = _operator_result(device, results[-1].operator, event, value)
    return results


def _add_result(proof: Proof, event: str, value: str, case: str, device: str) -> str | None:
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


def _loader_refusals(outcome: Outcome) -> list[str]:
    """Without the loader's advice, which is for a launch."""
    return [refusal["reason"] for refusal in _LOADER_REFUSAL.finditer(outcome.stderr)]


def _ending(outcome: Outcome, place: str) -> str:
    said = replace(outcome, stderr=_MODULE_LOADED.sub("", outcome.stderr)).last_error_line
    return f"the self-test {outcome.ending}{place}{f' ({said})' if said else ''}"


def read_proof(outcome: Outcome, backend: str) -> Proof:
    proof, device, case, is_done = Proof(results=_operator_results(outcome.stdout)), backend, "", False
    faults: list[str] = []
    for line in outcome.stdout.splitlines():
        event, _, value = line.partition("\t")
        if event == "device":
            name, _, device = value.partition("\t")
            proof.devices[name] = device
        elif event == "start":
            case = value
        elif event == "done":
            is_done = True
        elif event in _RESULTS:
            faults += filter(None, [_add_result(proof, event, value, case, device)])
            case = ""
    if refusals := _loader_refusals(outcome):
        faults = refusals
    elif not is_done or (proof.devices and not outcome.ok and not faults):
        faults.insert(0, _ending(outcome, f" in {case} on {device}" if case else ""))
    elif not proof.devices:
        faults.append(f"no {backend} device was found")
    proof.failure = "; ".join(faults[:_FAULTS_SHOWN]) or None
    return proof


def self_test(root: Path, backend: str) -> Proof:
    return read_proof(run([root / "bin" / SELFTEST, backend], timeout=timeout_seconds(_SELFTEST_SECONDS)), backend)


def time_products(root: Path, backend: str) -> Proof:
    """With as many threads as the engines use unasked."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    command = [str(root / "bin" / SELFTEST), backend, str(min(_TIMED_THREADS, cores))]
    return read_proof(run(command, timeout=timeout_seconds(_SELFTEST_SECONDS)), backend)
