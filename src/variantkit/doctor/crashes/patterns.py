"""Loads what to look for in a log: facts, the forms of output, programs, and a file of causes for each subject."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import Field

from variantkit.doctor.crashes.search import Pattern
from variantkit.model.base import Format, StrictModel


class ValuedPattern(StrictModel):
    pattern: str
    values: dict[str, str]


Patterns = tuple[str | ValuedPattern, ...]
Sentence = str | dict[str, str]
"""A text, or one for each system: linux, macos, windows, android, and `other` for the rest."""
_Data = TypeVar("_Data", bound=StrictModel)
_WINDOWS_STATUS = re.compile(r"<status ([0-9a-f]{8})>")
"""In a pattern, `<status c0000135>` stands for that exit status of Windows, however a program prints it."""


class Case(StrictModel):
    """Circumstances in which more can be said about a cause."""

    when: dict[str, str] = Field(
        default={}, description="Patterns for the values engine, system, runtime, gpu and gpus."
    )
    facts: tuple[str, ...] = Field(default=(), description="Facts that must all be in the session.")
    details: tuple[Sentence, ...] = ()
    advice: tuple[Sentence, ...] = Field(default=(), description="It replaces the rule's.")
    offers_build: bool = False


class CauseRule(StrictModel):
    id: str
    fatal: Patterns = ()
    warnings: Patterns = Field(default=(), description="These count unless the program recovered.")
    signs: tuple[str, ...] = Field(default=(), description="Signs of wrong output, which count as `fatal` does.")
    slow: bool = Field(default=False, description="It only slows the program, so a crash is reported in its place.")
    recovered_by: tuple[str, ...] = Field(default=("serving",), description="The facts that would show that it did.")
    after: tuple[str, ...] = Field(default=(), description="Facts that must all come earlier.")
    given: tuple[str, ...] = Field(default=(), description="Facts of which one must be in the session.")
    unless: tuple[str, ...] = Field(default=(), description="Facts that rule it out, in the same attempt.")
    unless_in_line: str | None = Field(default=None, description="A pattern that rules it out, on the same line.")
    on_purpose: tuple[str, ...] = Field(default=(), description="Facts that show that the user chose it.")
    calculate: str | None = Field(default=None, description="A function in calculations.py, which may rule it out.")
    uses: tuple[str, ...] = Field(default=(), description="Facts of the same attempt that give values and evidence.")
    requires: tuple[str, ...] = Field(default=(), description="Values that must be known.")
    varies: tuple[str, ...] = Field(default=(), description="Values that change in one event. The highest is shown.")
    weak: bool = Field(default=False, description="Any other cause nearby is reported in its place.")
    explained_by: tuple[str, ...] = Field(default=(), description="The causes that are reported in its place.")
    runtimes: tuple[str, ...] = Field(default=(), description="The runtimes whose devices may be at fault.")
    cause: str
    details: tuple[Sentence, ...] = Field(default=(), description="Each is added if all its values are known.")
    advice: tuple[Sentence, ...] = Field(default=(), description="What to do. Without it, the fix is a new build.")
    offers_build: bool = Field(default=False, description="The advice is followed by the command for a new build.")
    cases: str | None = Field(default=None, description="A list of cases, of which the first that fits applies.")
    gpu: Literal["auto", "same", "other", "none"] = Field(default="auto", description="The runtime of the new build.")
    cpu: str | None = Field(default=None, description="The level of the new build.")
    with_model: bool = Field(default=False, description="The install tries the log's model, and so finds the device.")
    windows: str | None = Field(default=None, description="On Windows, it replaces the advice.")

    # Rules may share an id, where one cause shows in two ways.
    @property
    def fatal_key(self) -> str:
        return f"{self.id}: {self.fatal[:1]}"

    @property
    def warning_key(self) -> str:
        return f"{self.id}, as a warning: {self.warnings[:1]}"


class Causes(StrictModel):
    format: Format
    signs: dict[str, Patterns] = Field(default={})
    causes: tuple[CauseRule, ...]
    cases: dict[str, tuple[Case, ...]] = Field(default={})


class Program(StrictModel):
    fact: str | None = Field(default=None, description="It must be in the log.")
    engines: tuple[str, ...] = Field(default=(), description="The log's engine must be one of these.")
    settings: dict[str, Sentence]


class Programs(StrictModel):
    format: Format
    programs: tuple[Program, ...]


class Unit(StrictModel):
    pattern: re.Pattern[str]
    sign: Literal["repeated_token", "repeated_phrase"] = "repeated_token"
    ending: int | None = None
    inside: int | None = None
    anywhere: int | None = None


class OutputRules(StrictModel):
    """output.toml explains each key."""

    format: Format
    prefix: re.Pattern[str]
    fields: tuple[re.Pattern[str], ...]
    not_an_answer: re.Pattern[str]
    streamed: re.Pattern[str]
    stream_end: re.Pattern[str]
    answer_start: re.Pattern[str]
    answer_end: re.Pattern[str]
    segments: tuple[re.Pattern[str], ...]
    not_speech: re.Pattern[str]
    long_segment_repeats: int
    short_segment_repeats: int
    short_garbage: re.Pattern[str]
    reserved_tokens: re.Pattern[str]
    data_before: re.Pattern[str]
    line_end: re.Pattern[str]
    units: tuple[Unit, ...]


class NextStep(StrictModel):
    fact: str
    unless: str | None = Field(default=None, description="A fact that rules it out, anywhere in the log.")
    text: tuple[Sentence, ...]


class Facts(StrictModel):
    format: Format
    quoted: str = Field(description="Matches the start of a line whose rest is a user's or a model's words.")
    fallback_runtime: str = Field(description="The runtime that drives any maker's GPU.")
    better_off_with_fallback: tuple[str, ...]
    usual_engine: str
    facts: dict[str, Patterns]
    cards: dict[str, dict[str, str]] = Field(description="What old logs omit of a device, by a pattern for its name.")
    next_steps: tuple[NextStep, ...]


def _spellings(status: re.Match[str]) -> str:
    number = int(status[1], 16)
    return rf"(?:(?:0x|0xffffffff)?{status[1]}|(?<![0-9]){number}|{number - (1 << 32)})\b"


def _compiled(name: str, patterns: Patterns) -> list[Pattern]:
    valued = (ValuedPattern(pattern=each, values={}) if isinstance(each, str) else each for each in patterns)
    return [Pattern(name, _WINDOWS_STATUS.sub(_spellings, each.pattern), tuple(each.values.items())) for each in valued]


def _read(name: Path | str, model: type[_Data]) -> _Data:
    return model.model_validate(tomllib.loads((Path(__file__).parent / name).read_text(encoding="utf-8")))


@cache
def facts() -> Facts:
    return _read("facts.toml", Facts)


@cache
def output_rules() -> OutputRules:
    return _read("output.toml", OutputRules)


@cache
def programs() -> tuple[Program, ...]:
    return _read("programs.toml", Programs).programs


@cache
def _subjects() -> list[Causes]:
    return [_read(file, Causes) for file in sorted(Path(__file__).with_name("causes").glob("*.toml"))]


@cache
def cause_rules() -> tuple[CauseRule, ...]:
    return tuple(rule for subject in _subjects() for rule in subject.causes)


@cache
def case_lists() -> dict[str, tuple[Case, ...]]:
    return {name: cases for subject in _subjects() for name, cases in subject.cases.items()}


@cache
def fact_patterns() -> list[Pattern]:
    return [pattern for name, patterns in facts().facts.items() for pattern in _compiled(name, patterns)]


@cache
def cause_patterns() -> list[Pattern]:
    by_key = [
        *((rule.fatal_key, rule.fatal) for rule in cause_rules()),
        *((rule.warning_key, rule.warnings) for rule in cause_rules()),
        *(sign for subject in _subjects() for sign in subject.signs.items()),
    ]
    return [pattern for key, patterns in by_key for pattern in _compiled(key, patterns)]
