"""Finds hundreds of patterns in a large text quickly: each is tried only around its own plain words. Pure."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from string import ascii_lowercase

from variantkit.doctor.crashes.outlines import EDGE, GAP, outlines
from variantkit.doctor.crashes.text import Piece

# An escaped line end, as in JSON, parts words too.
_WORD_EDGE = r"(?:(?<![a-z])|(?![a-z])|(?<=\\n))"
_BREAK = re.compile(f"[{GAP}{EDGE}]".encode())
_WHOLE_WORD = re.compile(f"(?<![a-z{GAP}])[a-z]+(?![a-z{GAP}])".encode())
_REACH = 700
"""How far from its plain text a match may start or end."""
_CONTEXT = 100
_LONGEST_QUOTE = 8000
_MOST_MISSES = 150
_CHAT_MARKS = ("turn_start", "turn_end")
"""These belong to the quoted text."""
_SMALL_VOCABULARY = 1 << 16
_LETTERS_ONLY = bytes(byte if chr(byte) in f"{ascii_lowercase}\n" else ord(" ") for byte in range(256))


@dataclass(frozen=True)
class Sighting:
    clue: str
    at: int
    """Orders sightings, even those of one line."""
    line: int
    before: str
    found: str
    after: str
    values: dict[str, str] = field(compare=False)

    @property
    def text(self) -> str:
        return f"{self.before[-_CONTEXT:]}{self.found}{self.after[:_CONTEXT]}".strip()


@dataclass(frozen=True, eq=False)
class Clue:
    """A pattern for part of a line, in any case. It starts at a word's edge, and ends at one if it ends in a letter."""

    name: str
    pattern: str
    fixed: tuple[tuple[str, str], ...] = ()
    """Values that every sighting has, beside the pattern's named groups."""

    @property
    def _ends_in_word(self) -> bool:
        return bool(re.search(r"(?<!\\)[A-Za-z]$", self.pattern))

    @cached_property
    def regex(self) -> re.Pattern[str]:
        end = "(?![a-z])" if self._ends_in_word else ""
        return re.compile(f"{_WORD_EDGE}(?:{self.pattern}){end}", re.IGNORECASE)

    @cached_property
    def needles(self) -> set[tuple[bytes, frozenset[bytes]]]:
        """For each of its outlines, the longest plain text and the whole words."""
        needles = set()
        for outline in outlines(self.pattern):
            text = (outline if self._ends_in_word else outline + GAP).encode().lower()
            needles.add((max(_BREAK.split(text), key=len), frozenset(_WHOLE_WORD.findall(text))))
        return needles


class Searcher:
    def __init__(self, piece: Piece) -> None:
        self._piece = piece
        self._lower = piece.text.lower()
        # Without their numbers, most lines of a log are repeats.
        lines = set(self._lower.replace(rb"\n", b" ").translate(_LETTERS_ONLY).split(b"\n"))
        self._words = set(b" ".join(lines).split())
        self._vocabulary = b" ".join(self._words)

    def _may_hold(self, needle: bytes) -> bool:
        """By its words or parts of words, where that is quicker than a search."""
        parts = needle.translate(_LETTERS_ONLY).split()
        return len(self._vocabulary) > _SMALL_VOCABULARY or all(part in self._vocabulary for part in parts)

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer(rb"\n", self._lower)]

    def _places(self, needle: bytes, most: int) -> Iterator[tuple[int, int, int]]:
        """From the end: where the needle lies, and the bounds of its line."""
        place = len(self._lower)
        for _ in range(most):
            if (place := self._lower.rfind(needle, 0, place)) < 0:
                return
            earliest = max(0, place - _LONGEST_QUOTE)
            start = self._lower.rfind(b"\n", earliest, place) + 1 or earliest
            end = self._lower.find(b"\n", place, place + _REACH)
            yield place, start, end if end >= 0 else place + _REACH
            place = max(start, place - _REACH // 2)

    def last(self, clue: Clue, most: int, quoted: re.Pattern[str]) -> list[Sighting]:
        """Less those where `quoted` matches the start of the line, in lower case."""
        needles = {needle for needle, words in clue.needles if words <= self._words and self._may_hold(needle)}
        if not needles:
            return []
        # Where one holds another, the shorter finds the same lines.
        shortest = [needle for needle in needles if not any(other in needle for other in needles - {needle})]
        sightings = {each for needle in shortest for each in self._last_at(needle, clue, most, quoted)}
        return sorted(sightings, key=lambda each: -each.at)[:most]

    def _last_at(self, needle: bytes, clue: Clue, most: int, quoted: re.Pattern[str]) -> list[Sighting]:
        sightings = []
        for place, line_start, end in self._places(needle, most + _MOST_MISSES):
            start = max(line_start, place - _REACH)
            text = self._piece.text[start:end].decode(errors="ignore")
            if not (found := clue.regex.search(text)):
                continue
            at = start + len(text[: found.start()].encode())
            if clue.name not in _CHAT_MARKS and quoted.search(self._lower[line_start:at].decode(errors="ignore")):
                continue
            values = dict(clue.fixed) | {name: value.strip() for name, value in found.groupdict().items() if value}
            line = self._piece.first_line + bisect_left(self._line_ends, at)
            before, after = text[: found.start()], text[found.end() :]
            sightings.append(Sighting(clue.name, self._piece.offset + at, line, before, found[0], after, values))
            if len(sightings) == most:
                break
        return sightings
