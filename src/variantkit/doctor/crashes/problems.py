"""Decides which matches are problems: not quoted, not recovered from, and not the result of another. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from variantkit.doctor.crashes.calculations import CALCULATIONS, quota_at
from variantkit.doctor.crashes.patterns import CauseRule, cause_rules
from variantkit.doctor.crashes.search import Match
from variantkit.doctor.crashes.timeline import Span, Timeline
from variantkit.model.base import version_key

_REPEATS_KEPT = 4


@dataclass
class Problem:
    """One event, however many lines report it."""

    rule: CauseRule
    first: Match
    attempt: Span
    evidence: list[Match] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)

    def agrees_with(self, match: Match) -> bool:
        shared = match.values.keys() & self.values.keys() - set(self.rule.varies)
        return all(self.values[name] == match.values[name] for name in shared)

    def add(self, match: Match) -> None:
        self.evidence.append(match)
        self.values = match.values | self.values
        for name in match.values.keys() & set(self.rule.varies):
            self.values[name] = max(self.values[name], match.values[name], key=version_key)


def _is_in_chat(match: Match, timeline: Timeline) -> bool:
    """Whether the match lies inside a prompt or an answer of several lines that ends normally."""
    # A crash may cut an answer short, and the next run may end one. A prompt is printed whole.
    prompt, answer = ("turn_start", "turn_end", ()), ("answer_start", "answer_end", ("death",))
    # Repetition is looked for in answers on purpose.
    for opening, closing, cuts in (prompt,) if "repeated" in match.values else (prompt, answer):
        alive = timeline.around(match.at, "boot", "start", *cuts)
        opened = timeline.within(opening, Span(alive.start, match.at))
        closed = timeline.within(closing, Span(opened[-1].at, alive.end)) if opened else []
        if closed and closed[0].at > match.at:
            return True
    return False


def _has_recovered(match: Match, rule: CauseRule, timeline: Timeline) -> bool:
    rest = Span(match.at, timeline.around(match.at + len(match.found), "boot", "death").end)
    return any(timeline.within(fact, rest) for fact in rule.recovered_by)


def _is_ruled_out(match: Match, rule: CauseRule, timeline: Timeline) -> bool:
    attempt, session = timeline.attempt(match.at), timeline.session(match.at)
    line = f"{match.before}{match.found}{match.after}"
    if rule.slow:
        until_it_serves = Span(match.at, timeline.around(match.at, "boot", "serving").end)
        # Healthy logs hold the same lines, so what rules it out must be known to be absent.
        if timeline.within("death", until_it_serves) or not all(timeline.lacks(fact, attempt) for fact in rule.unless):
            return True
    return (
        any(timeline.within(fact, attempt) for fact in rule.unless)
        or not all(timeline.lacks(fact, timeline.launch(match.at)) for fact in rule.on_purpose)
        or bool(rule.given and not any(timeline.within(fact, session) for fact in rule.given))
        or bool(rule.unless_in_line and re.search(rule.unless_in_line, line, re.IGNORECASE))
        or _is_in_chat(match, timeline)
    )


def _problems_of(rule: CauseRule, timeline: Timeline) -> Iterator[Problem]:
    matches = [each for key in (rule.fatal_key, *rule.signs) for each in timeline.within(key)]
    matches += [each for each in timeline.within(rule.warning_key) if not _has_recovered(each, rule, timeline)]
    problem = None
    for match in sorted(matches, key=lambda each: each.at):
        attempt = timeline.attempt(match.at)
        earlier = Span(timeline.session(match.at).start, match.at)
        causes = [timeline.within(fact, earlier) for fact in rule.after]
        if not all(causes) or _is_ruled_out(match, rule, timeline):
            continue
        if problem and (problem.attempt != attempt or not problem.agrees_with(match)):
            yield problem
            problem = None
        problem = problem or Problem(rule, match, attempt)
        for each in (match, *(seen[-1] for seen in causes)):
            problem.add(each)
    if problem:
        yield problem


def _is_complete(problem: Problem, timeline: Timeline) -> bool:
    """Adds the values that other lines give, and those that follow from them."""
    for fact in problem.rule.uses:
        if seen := timeline.nearest(fact, problem.first, problem.attempt):
            problem.add(seen)
    if problem.rule.calculate == "quota" and (quota := quota_at(problem.first, timeline)):
        problem.add(quota)
    name = problem.rule.calculate
    calculated = CALCULATIONS[name](problem.values, problem.first, timeline) if name else {}
    problem.values |= calculated or {}
    return calculated is not None and problem.values.keys() >= set(problem.rule.requires)


def _episode(problem: Problem, timeline: Timeline) -> Span:
    """The span in which one problem may result from another. It ends when the program restarts or serves again."""
    return timeline.around(problem.first.at, "boot", "start", "serving")


def find_problems(timeline: Timeline) -> list[Problem]:
    """In the order of the log. When one repeats with the same values, only the first and last few are kept."""
    problems = [
        problem for each in cause_rules() for problem in _problems_of(each, timeline) if _is_complete(problem, timeline)
    ]
    in_session = {(problem.rule.id, timeline.session(problem.first.at)) for problem in problems}
    strong = [each for each in problems if not (each.rule.weak or each.rule.slow or each.rule.signs)]
    explained = {_episode(problem, timeline) for problem in strong}
    repeats: dict[tuple[str, ...], list[Problem]] = defaultdict(list)
    for problem in problems:
        rule, session = problem.rule, timeline.session(problem.first.at)
        is_explained = any((cause, session) in in_session for cause in rule.explained_by)
        if not is_explained and not ((rule.weak or rule.slow) and _episode(problem, timeline) in explained):
            repeats[rule.id, *problem.values.values()].append(problem)
    for alike in repeats.values():
        del alike[_REPEATS_KEPT:-_REPEATS_KEPT]
    return sorted(chain(*repeats.values()), key=lambda problem: problem.first.at)
