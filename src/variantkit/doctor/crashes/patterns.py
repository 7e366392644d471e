"""Loads what to look for in a log: facts.toml, and one file of causes for each subject."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import Field

from variantkit.doctor.crashes.search import Pattern
from variantkit.model.base import Format, StrictModel


class ValuedPattern(StrictModel):
    pattern: str
    values: dict[str, str]


Patterns = tuple[str | ValuedPattern, ...]


class CauseRule(StrictModel):
    id: str
    fatal: Patterns = ()
    warnings: Patterns = Field(default=(), description="These count unless the program recovered.")
    recovered_by: tuple[str, ...] = Field(default=("serving",), description="The facts that would show that it did.")
    after: tuple[str, ...] = Field(default=(), description="Facts that must all come earlier.")
    unless: tuple[str, ...] = Field(default=(), description="Facts that rule it out, in the same attempt.")
    uses: tuple[str, ...] = Field(default=(), description="Facts of the same attempt that give values and evidence.")
    requires: tuple[str, ...] = Field(default=(), description="Values that must be known.")
    varies: tuple[str, ...] = Field(default=(), description="Values that change in one event. The highest is shown.")
    weak: bool = Field(default=False, description="Any other cause nearby is reported in its place.")
    explained_by: tuple[str, ...] = Field(default=(), description="The causes that are reported in its place.")
    runtimes: tuple[str, ...] = Field(default=(), description="The runtimes whose devices may be at fault.")
    cause: str
    details: tuple[str, ...] = Field(default=(), description="Each is added if all its values are known.")
    advice: str | None = Field(default=None, description="The fix, where another build would change nothing.")
    gpu: Literal["auto", "same", "other", "none"] = Field(default="auto", description="The runtime of the new build.")
    cpu: str | None = Field(default=None, description="The level of the new build.")
    with_model: bool = Field(default=False, description="The install tries the log's model, and so finds the device.")
    windows: str | None = Field(default=None, description="What helps on Windows itself.")

    # Rules may share an id, where one cause shows in two ways.
    @property
    def fatal_key(self) -> str:
        return f"{self.id}: {self.fatal[:1]}"

    @property
    def warning_key(self) -> str:
        return f"{self.id}, as a warning: {self.warnings[:1]}"


class Causes(StrictModel):
    format: Format
    causes: tuple[CauseRule, ...]


class NextStep(StrictModel):
    fact: str
    text: str


class Facts(StrictModel):
    format: Format
    quoted: str = Field(description="Matches the start of a line whose rest is a user's or a model's words.")
    fallback_runtime: str = Field(description="The runtime that drives any maker's GPU.")
    wsl_runtimes: tuple[str, ...]
    usual_engine: str
    facts: dict[str, Patterns]
    cards: dict[str, dict[str, str]] = Field(description="What old logs omit of a device, by a pattern for its name.")
    next_steps: tuple[NextStep, ...]


def _compiled(name: str, patterns: Patterns) -> list[Pattern]:
    return [
        Pattern(name, each) if isinstance(each, str) else Pattern(name, each.pattern, tuple(each.values.items()))
        for each in patterns
    ]


@cache
def facts() -> Facts:
    return Facts.model_validate(tomllib.loads(Path(__file__).with_name("facts.toml").read_text(encoding="utf-8")))


@cache
def cause_rules() -> tuple[CauseRule, ...]:
    files = sorted(Path(__file__).with_name("causes").glob("*.toml"))
    subjects = (Causes.model_validate(tomllib.loads(file.read_text(encoding="utf-8"))) for file in files)
    return tuple(rule for subject in subjects for rule in subject.causes)


@cache
def fact_patterns() -> list[Pattern]:
    return [pattern for name, patterns in facts().facts.items() for pattern in _compiled(name, patterns)]


@cache
def cause_patterns() -> list[Pattern]:
    fatal = [pattern for each in cause_rules() for pattern in _compiled(each.fatal_key, each.fatal)]
    return fatal + [pattern for each in cause_rules() for pattern in _compiled(each.warning_key, each.warnings)]
