"""Names the causes that a log has evidence for, each once, with a fix for the hardware that it shows."""

from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from variantkit.archives.extraction import Readable
from variantkit.doctor.checks import anonymous
from variantkit.doctor.crashes.advice import for_system, wording_for
from variantkit.doctor.crashes.fixes import fix_for, project
from variantkit.doctor.crashes.hardware import LoggedDevice, hardware_at, system_at
from variantkit.doctor.crashes.localai import backends_directory, container_note
from variantkit.doctor.crashes.patterns import facts
from variantkit.doctor.crashes.problems import Problem, find_problems
from variantkit.doctor.crashes.search import Match
from variantkit.doctor.crashes.text import pieces
from variantkit.doctor.crashes.timeline import Timeline, read_timeline
from variantkit.errors import InputError

_MAX_EVIDENCE = 5
_MAX_OF_ONE_CAUSE = 20
_GENERAL_STEP = (
    "Give the whole log, from the program's start to its end, with stderr and any wrong output. "
    "`variantkit doctor` checks this machine, "
    "and `variantkit audit PATH --host FILE` checks a build against what `variantkit detect --json` prints."
)


@dataclass(frozen=True)
class Finding:
    id: str
    cause: str
    evidence: list[str]
    fix: str
    note: str


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    next_steps: list[str]
    """Empty if there is a finding."""


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


def _quoted(match: Match) -> str:
    return f"line {match.line}: {anonymous(_printable(match.text))}"


def _which_gpu(problem: Problem, suspects: tuple[LoggedDevice, ...]) -> str:
    if len(suspects) == 1 and not problem.rule.slow:
        return f"The GPU: {suspects[0].description}."
    is_crash = not (problem.rule.slow or problem.rule.signs)
    return f"The log does not say which of its {len(suspects)} GPUs it is." if suspects and is_crash else ""


def _finding(problem: Problem, timeline: Timeline) -> tuple[set[str], Finding]:
    """The finding, and the statements by which a repeat of it is recognised."""
    rule, hardware = problem.rule, hardware_at(problem, timeline, project().variants)
    wording = wording_for(problem, hardware, timeline)
    fix = fix_for(problem, wording, hardware, timeline)
    gpu = _which_gpu(problem, hardware.suspects)
    sentences = [rule.cause.format_map(problem.values), gpu, *wording.details, wording.case]
    devices = [each.match for each in hardware.suspects] if len(hardware.suspects) == 1 else []
    by_line = {each.line: each for each in reversed([problem.first, *devices, *problem.evidence][:_MAX_EVIDENCE])}
    evidence = [_quoted(by_line[line]) for line in sorted(by_line)]
    cause = anonymous(_printable(" ".join(filter(None, (*sentences, *fix.reasons)))))
    # A server may be slow or wrong at every request, with other figures each time.
    statements = {rule.cause, gpu, wording.case} if rule.slow or rule.signs else {*sentences, fix.subject}
    return statements - {""}, Finding(rule.id, cause, evidence, _printable(fix.text), fix.note)


def _findings(timeline: Timeline) -> list[Finding]:
    """A crash that repeats, or is reported again with less detail, is one finding."""
    reported: list[tuple[set[str], Finding]] = []
    for statements, finding in (_finding(problem, timeline) for problem in find_problems(timeline)):
        alike = [each for each in reported if each[1].id == finding.id]
        if len(alike) < _MAX_OF_ONE_CAUSE and not any(statements <= earlier for earlier, _ in alike):
            reported = [each for each in reported if each not in alike or not each[0] < statements]
            reported.append((statements, finding))
    return [finding for _, finding in reported]


def _next_steps(timeline: Timeline) -> list[str]:
    directory = backends_directory(timeline)
    steps = []
    for step in facts().next_steps:
        if (seen := timeline.within(step.fact)) and not (step.unless and timeline.within(step.unless)):
            values = {"line": _quoted(seen[-1]), "backends": quote(_printable(directory))}
            text = " ".join(for_system(step.text, system_at(seen[-1], timeline), values))
            steps.append(f"{text} {container_note(directory)}".strip() if "{backends}" in str(step.text) else text)
    return [*steps, _GENERAL_STEP]


def diagnose(stream: Readable) -> Diagnosis:
    timeline = read_timeline(pieces(stream))
    findings = _findings(timeline)
    return Diagnosis(findings, [] if findings else _next_steps(timeline))


def diagnose_file(log: Path) -> Diagnosis:
    if not log.exists() or log.is_dir():
        raise InputError(
            f"{log} is not a file.",
            "Give a log file, or - for stdin. For a folder, use --backends. With no argument, it checks every install.",
        )
    with log.open("rb") as stream:
        return diagnose(stream)
