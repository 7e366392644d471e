"""The data by which logs are read: facts.toml, and one file of causes for each subject."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import Field

from variantkit.doctor.crashes.clues import Clue
from variantkit.model.base import Format, StrictModel


class ValuedPattern(StrictModel):
    pattern: str
    values: dict[str, str]


Patterns = tuple[str | ValuedPattern, ...]


class CausePattern(StrictModel):
    id: str
    fatal: Patterns = ()
    warnings: Patterns = Field(default=(), description="These count unless the program got over them.")
    recovered_by: tuple[str, ...] = Field(default=("serving",), description="The facts that would show that it did.")
    after: tuple[str, ...] = Field(default=(), description="Facts that must all come earlier.")
    unless: tuple[str, ...] = Field(default=(), description="Facts that rule it out, in the same attempt.")
    uses: tuple[str, ...] = Field(default=(), description="Facts of the same attempt that give values and evidence.")
    requires: tuple[str, ...] = Field(default=(), description="Values that must be known.")
    varies: tuple[str, ...] = Field(default=(), description="Values of which one event has many. The highest is told.")
    weak: bool = Field(default=False, description="It is what other causes lead to, so it gives way to any of them.")
    explained_by: tuple[str, ...] = Field(default=(), description="The causes that it gives way to.")
    runtimes: tuple[str, ...] = Field(default=(), description="Those whose devices may be the one at fault.")
    cause: str
    details: tuple[str, ...] = Field(default=(), description="Each is added if all its values are known.")
    advice: str | None = Field(default=None, description="The fix, where another build would change nothing.")
    gpu: Literal["auto", "same", "other", "none"] = Field(default="auto", description="The runtime of the new build.")
    cpu: str | None = Field(default=None, description="The level of the new build.")
    with_model: bool = Field(default=False, description="The install tries the log's model, and so finds the device.")
    windows: str | None = Field(default=None, description="What helps on Windows itself.")

    # Signatures may share an id, where one cause shows in two ways.
    @property
    def fatal_clue(self) -> str:
        return f"{self.id}: {self.fatal[:1]}"

    @property
    def warning_clue(self) -> str:
        return f"{self.id}, as a warning: {self.warnings[:1]}"


class Causes(StrictModel):
    format: Format
    causes: tuple[CausePattern, ...]


class NextStep(StrictModel):
    fact: str
    text: str


class Facts(StrictModel):
    format: Format
    quoted: str = Field(description="Matches the start of a line whose rest is a user's or a model's words.")
    fallback_runtime: str = Field(description="The one that drives any maker's GPU.")
    wsl_runtimes: tuple[str, ...]
    usual_engine: str
    facts: dict[str, Patterns]
    cards: dict[str, dict[str, str]] = Field(description="By a pattern for its name, what old logs omit of a device.")
    next_steps: tuple[NextStep, ...]


def _clues(name: str, patterns: Patterns) -> list[Clue]:
    return [
        Clue(name, each) if isinstance(each, str) else Clue(name, each.pattern, tuple(each.values.items()))
        for each in patterns
    ]


@cache
def facts() -> Facts:
    return Facts.model_validate(tomllib.loads(Path(__file__).with_name("facts.toml").read_text(encoding="utf-8")))


@cache
def signatures() -> tuple[CausePattern, ...]:
    files = sorted(Path(__file__).with_name("causes").glob("*.toml"))
    subjects = (Causes.model_validate(tomllib.loads(file.read_text(encoding="utf-8"))) for file in files)
    return tuple(signature for subject in subjects for signature in subject.causes)


@cache
def fact_clues() -> list[Clue]:
    return [clue for name, patterns in facts().facts.items() for clue in _clues(name, patterns)]


@cache
def fault_clues() -> list[Clue]:
    fatal = [clue for each in signatures() for clue in _clues(each.fatal_clue, each.fatal)]
    return fatal + [clue for each in signatures() for clue in _clues(each.warning_clue, each.warnings)]
