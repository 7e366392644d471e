"""The matches in a log, in order. Each `boot` fact begins a session, and each `start` fact an attempt within it."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from variantkit.doctor.crashes.patterns import cause_patterns, fact_patterns, facts
from variantkit.doctor.crashes.repetition import find_repetitions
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
    def __init__(self, matches: Iterable[Match], skipped_until: dict[str, int]) -> None:
        """`skipped_until` has, for a fact that came too often to keep, the position of the last match left out."""
        self._skipped_until = skipped_until
        self._by_key: dict[str, list[Match]] = defaultdict(list)
        for match in sorted(matches, key=_place):
            self._by_key[match.key].append(match)

    def within(self, key: str, span: Span = WHOLE) -> list[Match]:
        seen = self._by_key.get(key, [])
        return seen[bisect_left(seen, span.start, key=_place) : bisect_left(seen, span.end, key=_place)]

    def lacks(self, key: str, span: Span) -> bool:
        """Whether the log certainly has no such match in the span."""
        return not self.within(key, span) and self._skipped_until.get(key, -1) < span.start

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

    def launch(self, at: int) -> Span:
        """The attempt and the one before it, since a command line and the program's first line each start one."""
        attempt = self.attempt(at)
        return Span(max(self.attempt(attempt.start - 1).start, self.session(at).start), attempt.end)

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


class _Collector:
    """Keeps the last matches of each pattern, and all that surrounds a problem that had not been seen before."""

    def __init__(self) -> None:
        self._quoted = re.compile(facts().quoted)
        self._kept: set[Match] = set()
        self._latest: dict[Pattern | str, list[Match]] = {}
        self._skipped_until: dict[str, int] = {}
        self._known_problems: set[tuple[str, ...]] = set()
        self._follows_new_problem = False

    def _keep_new_problems(self, matches: Iterable[Match]) -> bool:
        by_identity = {(each.key, *each.values.values()): each for each in matches}
        new = by_identity.keys() - self._known_problems if len(self._known_problems) < _MAX_PROBLEMS_KEPT else set()
        self._known_problems |= new
        self._kept.update(by_identity[identity] for identity in new)
        return bool(new)

    def _note_skipped(self, match: Match) -> None:
        self._skipped_until[match.key] = max(match.at, self._skipped_until.get(match.key, 0))

    def add(self, piece: Piece) -> None:
        searcher, quoted = Searcher(piece), self._quoted
        seen: dict[Pattern | str, list[Match]] = dict(find_repetitions(piece, quoted).items())
        seen |= {pattern: searcher.last(pattern, _OF_A_PROBLEM, quoted) for pattern in cause_patterns()}
        has_new_problem = self._keep_new_problems(chain(*seen.values()))
        keeps_all = (has_new_problem or self._follows_new_problem) and len(self._kept) < _MAX_MATCHES_KEPT
        most = _BESIDE_A_NEW_PROBLEM if keeps_all else _OF_A_FACT
        for pattern in fact_patterns():
            seen[pattern] = searcher.last(pattern, most, quoted)
            if len(seen[pattern]) == most:
                self._note_skipped(seen[pattern][-1])
        if keeps_all:
            more = (searcher.last(each, _OF_A_NEW_PROBLEM, quoted) for each in cause_patterns() if seen[each])
            self._kept.update(*self._latest.values(), *seen.values(), *more)
        for source, found in seen.items():
            newest_first = [*found, *self._latest.get(source, ())]
            self._latest[source] = newest_first[:_OF_A_FACT]
            for match in set(newest_first[_OF_A_FACT:]) - self._kept:
                self._note_skipped(match)
        self._follows_new_problem = has_new_problem

    def timeline(self) -> Timeline:
        return Timeline(self._kept.union(*self._latest.values()), self._skipped_until)


def read_timeline(pieces: Iterable[Piece]) -> Timeline:
    collector = _Collector()
    for piece in pieces:
        collector.add(piece)
    return collector.timeline()
