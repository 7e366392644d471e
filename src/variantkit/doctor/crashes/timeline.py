"""What a log shows, in order: sessions, from each `boot`, and within those attempts, from each `start`."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from variantkit.doctor.crashes.clues import Clue, Searcher, Sighting
from variantkit.doctor.crashes.patterns import fact_clues, facts, fault_clues
from variantkit.doctor.crashes.text import Piece

# How many sightings of one clue are taken from one piece.
_OF_A_FAULT, _OF_A_FACT, _BESIDE_A_NEW_FAULT = 3, 8, 200
_MOST_SIGHTINGS_KEPT = 20_000
_OF_A_NEW_FAULT = 30
_MOST_FAULTS_KEPT = 2000
_END = 1 << 62
_place = attrgetter("at")


class Span(NamedTuple):
    start: int
    end: int


WHOLE = Span(0, _END)


class Timeline:
    def __init__(self, sightings: Iterable[Sighting]) -> None:
        self._by_clue: dict[str, list[Sighting]] = defaultdict(list)
        for sighting in sorted(sightings, key=_place):
            self._by_clue[sighting.clue].append(sighting)

    def within(self, clue: str, span: Span = WHOLE) -> list[Sighting]:
        seen = self._by_clue.get(clue, [])
        return seen[bisect_left(seen, span.start, key=_place) : bisect_left(seen, span.end, key=_place)]

    def around(self, at: int, *dividers: str) -> Span:
        """From the last of the dividers at or before a place to the first after it."""
        start, end = WHOLE
        for seen in (self._by_clue.get(clue, []) for clue in dividers):
            following = bisect_right(seen, at, key=_place)
            start = max(start, seen[following - 1].at) if following else start
            end = min(end, seen[following].at) if following < len(seen) else end
        return Span(start, end)

    def session(self, at: int) -> Span:
        return self.around(at, "boot")

    def attempt(self, at: int) -> Span:
        return self.around(at, "boot", "start")

    def nearest(self, clue: str, to: Sighting, *spans: Span) -> Sighting | None:
        """In the first span that has one: the last up to the end of that line, or else the first after it."""
        for span in spans or (self.attempt(to.at), self.session(to.at), WHOLE):
            if seen := self.within(clue, span):
                return seen[max(0, bisect_right(seen, to.line, key=attrgetter("line")) - 1)]
        return None

    def value(self, fact: str, to: Sighting) -> str | None:
        """Of a fact whose patterns have a group of its own name."""
        seen = self.nearest(fact, to)
        return seen.values.get(fact) if seen else None


def read_timeline(pieces: Iterable[Piece]) -> Timeline:
    """Keeps the last sightings of each clue, and all that surrounds a fault that had not been seen before."""
    quoted = re.compile(facts().quoted)
    kept: set[Sighting] = set()
    latest: dict[Clue, list[Sighting]] = {}
    known_faults: set[tuple[str, ...]] = set()
    follows_new_fault = False
    for piece in pieces:
        searcher = Searcher(piece)
        seen = {clue: searcher.last(clue, _OF_A_FAULT, quoted) for clue in fault_clues()}
        faults = {(each.clue, *each.values.values()): each for found in seen.values() for each in found}
        new = [each for key, each in faults.items() if key not in known_faults]
        new = new if len(known_faults) < _MOST_FAULTS_KEPT else []
        known_faults.update((each.clue, *each.values.values()) for each in new)
        kept.update(new)
        is_kept = bool(new or follows_new_fault) and len(kept) < _MOST_SIGHTINGS_KEPT
        most = _BESIDE_A_NEW_FAULT if is_kept else _OF_A_FACT
        seen |= {clue: searcher.last(clue, most, quoted) for clue in fact_clues()}
        if is_kept:
            kept.update(*latest.values(), *seen.values())
            kept.update(*(searcher.last(clue, _OF_A_NEW_FAULT, quoted) for clue in fault_clues() if seen[clue]))
        for clue, found in seen.items():
            latest[clue] = [*found, *latest.get(clue, ())][:_OF_A_FACT]
        follows_new_fault = bool(new)
    return Timeline(kept.union(*latest.values()))
