"""Words a cause and its advice for the system, the program and the devices that the log shows. Pure."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from variantkit.doctor.crashes.hardware import Hardware
from variantkit.doctor.crashes.patterns import Case, Sentence, case_lists, programs
from variantkit.doctor.crashes.problems import Problem
from variantkit.doctor.crashes.timeline import Timeline


@dataclass(frozen=True)
class Wording:
    details: list[str]
    case: str
    """What the first case that fits adds to the cause."""
    advice: str
    offers_build: bool


def engine_at(problem: Problem, timeline: Timeline) -> str | None:
    for span in (problem.attempt, timeline.session(problem.first.at)):
        for fact in ("engine", "engine_hint"):
            if seen := timeline.nearest(fact, problem.first, span):
                return seen.values["engine"]
    return timeline.value("engine", problem.first)


def for_system(sentences: Iterable[Sentence], system: str, values: dict[str, str]) -> list[str]:
    """A sentence is left out if it has no text for this system, or needs a value that is not known."""
    texts = []
    for sentence in sentences:
        text = sentence if isinstance(sentence, str) else sentence.get(system, sentence.get("other", ""))
        with suppress(KeyError):
            texts.append(text.format_map(values))
    return list(filter(None, texts))


def _settings(engine: str | None, system: str, timeline: Timeline, values: dict[str, str]) -> dict[str, str]:
    """How each setting is changed in the program that wrote the log."""
    program = next(
        each
        for each in programs()
        if (not each.fact or timeline.within(each.fact)) and (not each.engines or (engine or "unknown") in each.engines)
    )
    return {name: text for name, how in program.settings.items() for text in for_system([how], system, values)}


def _fits(case: Case, values: dict[str, str], problem: Problem, timeline: Timeline) -> bool:
    session = timeline.session(problem.first.at)
    has_values = all(re.search(pattern, values.get(name, ""), re.IGNORECASE) for name, pattern in case.when.items())
    return has_values and all(timeline.within(fact, session) for fact in case.facts)


def wording_for(problem: Problem, hardware: Hardware, timeline: Timeline) -> Wording:
    rule, engine = problem.rule, engine_at(problem, timeline)
    values = _settings(engine, hardware.system, timeline, problem.values) | problem.values
    surroundings = {
        "engine": engine or "",
        "system": hardware.system,
        "runtime": hardware.runtime or "",
        "gpus": hardware.gpus_in_use,
        "gpu": " ".join(each.description for each in hardware.suspects),
    }
    cases = case_lists()[rule.cases] if rule.cases else ()
    case = next((each for each in cases if _fits(each, values | surroundings, problem, timeline)), Case())
    on_windows = (rule.windows,) if hardware.system == "windows" and rule.windows else ()
    return Wording(
        details=for_system(rule.details, hardware.system, values),
        case=" ".join(for_system(case.details, hardware.system, values)),
        advice=" ".join(for_system(case.advice or on_windows or rule.advice, hardware.system, values)),
        offers_build=case.offers_build if case.advice else rule.offers_build or not rule.advice,
    )
