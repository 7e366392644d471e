"""The matches in a log, in order. Each `boot` fact begins a session, and each `start` fact an attempt within it."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from variantkit.doctor.crashes.patterns import cause_patterns, fact_patterns, facts
from variantkit.doctor.crashes.search import Match, Pattern, Searcher
from variantkit.doctor.crashes.text import Piece

# How many matches of one pattern are taken from one piece.
_OF_A_PROBLEM, _OF_A_FACT, _BESIDE_A_NEW_PROBLEM = 3, 8, 200
_MAX_MATCHES_KEPT = 20_000
_OF_A_NEW_PROBLEM = 30
_MAX_PROBLEMS_KEPT = 2000
_END = 1 << 62
_place = attrgetter("at")


class Span(NamedTuple):
    start: int
    end: int


WHOLE = Span(0, _END)


class Timeline:
    def __init__(self, matches: Iterable[Match]) -> None:
        self._by_key: dict[str, list[Match]] = defaultdict(list)
        for match in sorted(matches, key=_place):
            self._by_key[match.key].append(match)

    def within(self, key: str, span: Span = WHOLE) -> list[Match]:
        seen = self._by_key.get(key, [])
        return seen[bisect_left(seen, span.start, key=_place) : bisect_left(seen, span.end, key=_place)]

    def around(self, at: int, *dividers: str) -> Span:
        """From the last of the dividers at or before a place to the first after it."""
        start, end = WHOLE
        for seen in (self._by_key.get(key, []) for key in dividers):
            following = bisect_right(seen, at, key=_place)
            start = max(start, seen[following - 1].at) if following else start
            end = min(end, seen[following].at) if following < len(seen) else end
        return Span(start, end)

    def session(self, at: int) -> Span:
        return self.around(at, "boot")

    def attempt(self, at: int) -> Span:
        return self.around(at, "boot", "start")

    def nearest(self, key: str, to: Match, *spans: Span) -> Match | None:
        """In the first span that has one: the last up to the end of that line, or else the first after it."""
        for span in spans or (self.attempt(to.at), self.session(to.at), WHOLE):
            if seen := self.within(key, span):
                return seen[max(0, bisect_right(seen, to.line, key=attrgetter("line")) - 1)]
        return None

    def value(self, fact: str, to: Match) -> str | None:
        """The nearest value of a fact whose patterns have a group with the fact's name."""
        seen = self.nearest(fact, to)
        return seen.values.get(fact) if seen else None


def read_timeline(pieces: Iterable[Piece]) -> Timeline:
    """Keeps the last matches of each pattern, and all that surrounds a problem that had not been seen before."""
    quoted = re.compile(facts().quoted)
    kept: set[Match] = set()
    latest: dict[Pattern, list[Match]] = {}
    known_problems: set[tuple[str, ...]] = set()
    follows_new_problem = False
    for piece in pieces:
        searcher = Searcher(piece)
        seen = {pattern: searcher.last(pattern, _OF_A_PROBLEM, quoted) for pattern in cause_patterns()}
        problems = {(each.key, *each.values.values()): each for found in seen.values() for each in found}
        new = [each for key, each in problems.items() if key not in known_problems]
        new = new if len(known_problems) < _MAX_PROBLEMS_KEPT else []
        known_problems.update((each.key, *each.values.values()) for each in new)
        kept.update(new)
        is_kept = bool(new or follows_new_problem) and len(kept) < _MAX_MATCHES_KEPT
        most = _BESIDE_A_NEW_PROBLEM if is_kept else _OF_A_FACT
        seen |= {pattern: searcher.last(pattern, most, quoted) for pattern in fact_patterns()}
        if is_kept:
            kept.update(*latest.values(), *seen.values())
            kept.update(
                *(searcher.last(pattern, _OF_A_NEW_PROBLEM, quoted) for pattern in cause_patterns() if seen[pattern])
            )
        for pattern, found in seen.items():
            latest[pattern] = [*found, *latest.get(pattern, ())][:_OF_A_FACT]
        follows_new_problem = bool(new)
    return Timeline(kept.union(*latest.values()))
