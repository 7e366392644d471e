"""Finds hundreds of regular expressions in a large text quickly. Pure.

Each expression is reduced to the literal text that its matches must hold. It is run only where that text occurs.
"""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from string import ascii_lowercase

from variantkit.doctor.crashes.text import Piece

_ANY = "\0"
"""Stands for any text."""
_SEPARATOR = "\1"
"""Stands for text that separates two words."""
_MAX_SKELETONS = 48
_REGEX_SYMBOL = re.compile(
    r"""(?x)
    \\x[0-9a-f]{2} | \\. | \[(?:\\.|[^]\\])+]      # an escape or a class
    | \((?:\?(?:P<\w+>|<?[=!]|-?i?:))?             # the start of a group
    | (?:[?*+]|\{[0-9,]+})\?? | .                  # a repeat, or one character
    """
)
_LOOKAROUNDS = ("(?=", "(?!", "(?<=", "(?<!")
# An escaped line end, as in JSON, separates words too.
_WORD_EDGE = r"(?:(?<![a-z])|(?![a-z])|(?<=\\n))"
_BREAK = re.compile(f"[{_ANY}{_SEPARATOR}]".encode())
_WHOLE_WORD = re.compile(f"(?<![a-z{_ANY}])[a-z]+(?![a-z{_ANY}])".encode())
_REACH = 700
"""How far from its literal text a match may start or end."""
_CONTEXT = 100
_LONGEST_QUOTE = 8000
_MAX_MISSES = 150
_CHAT_MARKS = ("turn_start", "turn_end")
"""These facts are looked for inside quoted text too."""
_SMALL_VOCABULARY = 1 << 16
_LETTERS_ONLY = bytes(byte if chr(byte) in f"{ascii_lowercase}\n" else ord(" ") for byte in range(256))


def _atom(symbol: str) -> str:
    if symbol in ("^", "$", r"\b"):
        return _SEPARATOR
    if symbol == "." or symbol[0] == "[" or re.fullmatch(r"\\[A-Za-z]", symbol):
        return _ANY if re.search(symbol, "abcdefghijklmnopqrstuvwxyz", re.IGNORECASE) else _SEPARATOR
    return bytes.fromhex(symbol[2:]).decode() if symbol.startswith(r"\x") else symbol[-1]


def _repeated(choices: list[str], repeat: str) -> list[str]:
    if repeat == "?":
        return ["", *choices]
    is_never_empty = not repeat.startswith(("*", "?", "{0"))
    return [_SEPARATOR] if is_never_empty and choices in ([_SEPARATOR], [" "]) else [_ANY]


def _choices(symbols: deque[str]) -> list[str]:
    """Consumes the symbols up to the end of the current group."""
    finished: list[str] = []
    growing = [""]
    while symbols and (symbol := symbols.popleft()) != ")":
        if symbol == "|":
            finished, growing = [*finished, *growing], [""]
            continue
        choices = _choices(symbols) if symbol[0] == "(" else [_atom(symbol)]
        choices = [""] if symbol in _LOOKAROUNDS else choices
        if symbols and symbols[0][0] in "?*+{":
            choices = _repeated(choices, symbols.popleft())
        choices = choices if len(growing) * len(choices) <= _MAX_SKELETONS else [_ANY]
        growing = [start + end for start, end in product(growing, choices)]
    return [*finished, *growing]


def _skeletons(pattern: str) -> list[str]:
    """The pattern's literal text, with markers for the rest. There is one for each way through its alternatives."""
    return _choices(deque(_REGEX_SYMBOL.findall(pattern)))


@dataclass(frozen=True)
class Match:
    key: str
    at: int
    """The position in the log, in bytes."""
    line: int
    before: str
    found: str
    after: str
    values: dict[str, str] = field(compare=False)

    @property
    def text(self) -> str:
        return f"{self.before[-_CONTEXT:]}{self.found}{self.after[:_CONTEXT]}".strip()


@dataclass(frozen=True, eq=False)
class Pattern:
    """A pattern for part of a line, in any case. It starts at a word's edge, and ends at one if it ends in a letter."""

    key: str
    """The fact or the cause that it is a pattern of."""
    source: str
    fixed: tuple[tuple[str, str], ...] = ()
    """Values that every match has, beside the pattern's named groups."""

    @property
    def _ends_in_word(self) -> bool:
        return bool(re.search(r"(?<!\\)[A-Za-z]$", self.source))

    @cached_property
    def regex(self) -> re.Pattern[str]:
        end = "(?![a-z])" if self._ends_in_word else ""
        return re.compile(f"{_WORD_EDGE}(?:{self.source}){end}", re.IGNORECASE)

    @cached_property
    def needles(self) -> set[tuple[bytes, frozenset[bytes]]]:
        """For each of its skeletons, the longest literal text and the whole words."""
        needles = set()
        for skeleton in _skeletons(self.source):
            text = (skeleton if self._ends_in_word else skeleton + _ANY).encode().lower()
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
        """Checks the needle against the set of words in the text, where that is quicker than a search."""
        parts = needle.translate(_LETTERS_ONLY).split()
        return len(self._vocabulary) > _SMALL_VOCABULARY or all(part in self._vocabulary for part in parts)

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer(rb"\n", self._lower)]

    def _places(self, needle: bytes, most: int) -> Iterator[tuple[int, int, int]]:
        """Where the needle lies, and where its line starts and ends. The last comes first."""
        place = len(self._lower)
        for _ in range(most):
            if (place := self._lower.rfind(needle, 0, place)) < 0:
                return
            earliest = max(0, place - _LONGEST_QUOTE)
            start = self._lower.rfind(b"\n", earliest, place) + 1 or earliest
            end = self._lower.find(b"\n", place, place + _REACH)
            yield place, start, end if end >= 0 else place + _REACH
            place = max(start, place - _REACH // 2)

    def last(self, pattern: Pattern, most: int, quoted: re.Pattern[str]) -> list[Match]:
        """The last matches. One is left out if `quoted` matches what precedes it on its line, in lower case."""
        needles = {needle for needle, words in pattern.needles if words <= self._words and self._may_hold(needle)}
        if not needles:
            return []
        # Where one holds another, the shorter finds the same lines.
        shortest = [needle for needle in needles if not any(other in needle for other in needles - {needle})]
        matches = {each for needle in shortest for each in self._last_at(needle, pattern, most, quoted)}
        return sorted(matches, key=lambda each: -each.at)[:most]

    def _last_at(self, needle: bytes, pattern: Pattern, most: int, quoted: re.Pattern[str]) -> list[Match]:
        matches = []
        for place, line_start, end in self._places(needle, most + _MAX_MISSES):
            start = max(line_start, place - _REACH)
            text = self._piece.text[start:end].decode(errors="ignore")
            if not (found := pattern.regex.search(text)):
                continue
            at = start + len(text[: found.start()].encode())
            if pattern.key not in _CHAT_MARKS and quoted.search(self._lower[line_start:at].decode(errors="ignore")):
                continue
            values = dict(pattern.fixed) | {name: value.strip() for name, value in found.groupdict().items() if value}
            line = self._piece.first_line + bisect_left(self._line_ends, at)
            before, after = text[: found.start()], text[found.end() :]
            matches.append(Match(pattern.key, self._piece.offset + at, line, before, found[0], after, values))
            if len(matches) == most:
                break
        return matches
