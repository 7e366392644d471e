"""Runs the self-test of an assembled directory through its own launcher, and reads its report."""

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from variantkit.config.native_programs import timeout_seconds
from variantkit.model.release.part import SELFTEST
from variantkit.system.machine import SYSTEM
from variantkit.system.processes import Outcome, run

MAX_ERROR = 5e-4
"""The limit for products, and for any case whose report names no limit."""
_SELFTEST_SECONDS = 300.0
_MOST_RUNS = 8
_FAULTS_SHOWN = 3
_TIMED_THREADS = 4
# Lines of fixed form on stderr: the loader's (docs/formats.md) and ggml's.
_LOADER_REFUSAL = re.compile(r"(?m)^variantkit: cannot use [^:]+: (?P<reason>.*?)\. (?:Using|It was)")
_ROUTINE_LINE = re.compile(r"(?m)^(?:load_backend: loaded|repack: repack tensor) .*")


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
    only_copies_failed: bool = False
    """Every device passed alone, and the failure came when they worked together. One of them can be used."""


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


@dataclass
class _Report:
    """Reads the events that build/native/core/selftest/main.c describes."""

    proof: Proof = field(default_factory=Proof)
    faults: list[str] = field(default_factory=list)
    device: str = ""
    case: str = ""
    limit: float = MAX_ERROR
    passed_alone: bool = False
    is_done: bool = False

    @property
    def description(self) -> str:
        return self.proof.devices.get(self.device, self.device)

    def read(self, line: str) -> None:
        event, _, value = line.partition("\t")
        match event:
            case "device":
                self.device, _, description = value.partition("\t")
                self.proof.devices[self.device] = description
            case "start":
                self.case, self.limit = value, MAX_ERROR
                self.proof.results.append(OperatorResult(self.device, value, "unfinished"))
            case "limit":
                self.limit = _number(value)
            case "error":
                self._read_error(value)
            case "missing" | "optional" | "skipped":
                self._read_unsupported(event)
            case "together":
                self.passed_alone = not self.faults
            case "seconds":
                self.proof.seconds += _number(value)
            case "done":
                self.is_done = True

    def _read_error(self, text: str) -> None:
        error = _number(text)
        if error <= self.limit:
            self.proof.operators += 1
            self.proof.worst_error = max(self.proof.worst_error, error)
            self._finish("passed", error)
        else:
            self.faults.append(
                f"{self.case} gives wrong numbers on {self.description} (error {text}, limit {self.limit:g})"
            )
            self._finish("wrong", error if math.isfinite(error) else None)  # JSON has no NaN

    def _read_unsupported(self, event: str) -> None:
        lacks = f"{self.description} lacks the operator {self.case}"
        if event == "missing":
            self.faults.append(lacks)
        elif event == "optional":
            self.proof.notes.append(f"{lacks}; engines work without it, more slowly")
        self._finish(event)

    def _finish(self, outcome: str, error: float | None = None) -> None:
        if self.case:
            self.proof.results[-1] = OperatorResult(self.device, self.case, outcome, error)
        self.case = ""


def _loader_refusals(outcome: Outcome) -> list[str]:
    """Without the loader's advice, which is for a launch."""
    return [refusal["reason"] for refusal in _LOADER_REFUSAL.finditer(outcome.stderr)]


def _ending(outcome: Outcome, place: str) -> str:
    said = replace(outcome, stderr=_ROUTINE_LINE.sub("", outcome.stderr)).last_error_line
    return f"the self-test {outcome.ending}{place}{f' ({said})' if said else ''}"


def read_proof(outcome: Outcome, backend: str) -> Proof:
    report = _Report(device=backend)
    for line in outcome.stdout.splitlines():
        report.read(line)
    proof, faults = report.proof, report.faults
    if refusals := _loader_refusals(outcome):
        faults = refusals
    elif not report.is_done or (proof.devices and not outcome.ok and not faults):
        faults.insert(0, _ending(outcome, f" in {report.case} on {report.description}" if report.case else ""))
    elif not proof.devices:
        faults.append(f"no {backend} device was found")
    proof.failure = "; ".join(faults[:_FAULTS_SHOWN]) or None
    proof.only_copies_failed = bool(faults) and report.passed_alone and not refusals
    return proof


def launcher_in(root: Path, program: str) -> Path:
    return root / "bin" / SYSTEM.target.program_file(program)


def self_test(root: Path, backend: str) -> Proof:
    """A driver may need longer than the time limit to compile every shader.

    It keeps those that it has compiled, so a run that timed out is repeated as long as each one gets further.
    """
    passed_before = 0
    for _ in range(_MOST_RUNS):
        outcome = run([launcher_in(root, SELFTEST), backend], timeout=timeout_seconds(_SELFTEST_SECONDS))
        proof = read_proof(outcome, backend)
        has_fault = any(result.outcome in ("wrong", "missing") for result in proof.results)
        if outcome.status is not None or has_fault or proof.operators <= passed_before:
            break
        passed_before = proof.operators
    return proof


def time_products(root: Path, backend: str) -> Proof:
    """With as many threads as the engines use unasked."""
    command = [str(launcher_in(root, SELFTEST)), backend, str(min(_TIMED_THREADS, SYSTEM.cpu_count()))]
    return read_proof(run(command, timeout=timeout_seconds(_SELFTEST_SECONDS)), backend)
