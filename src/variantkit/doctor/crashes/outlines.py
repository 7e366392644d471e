"""The plain text that a regular expression's matches must hold, by which most of a log is passed over. Pure."""

import re
from collections import deque
from itertools import product

GAP = "\0"
"""Stands for any text."""
EDGE = "\1"
"""Stands for text that parts two words."""
_MOST_OUTLINES = 48
_PIECE = re.compile(
    r"""(?x)
    \\x[0-9a-f]{2} | \\. | \[(?:\\.|[^]\\])+]      # an escape or a class
    | \((?:\?(?:P<\w+>|<?[=!]|-?i?:))?             # the start of a group
    | (?:[?*+]|\{[0-9,]+})\?? | .                  # a repeat, or one character
    """
)
_LOOKAROUNDS = ("(?=", "(?!", "(?<=", "(?<!")


def _atom(piece: str) -> str:
    if piece in ("^", "$", r"\b"):
        return EDGE
    if piece == "." or piece[0] == "[" or re.fullmatch(r"\\[A-Za-z]", piece):
        return GAP if re.search(piece, "abcdefghijklmnopqrstuvwxyz", re.IGNORECASE) else EDGE
    return bytes.fromhex(piece[2:]).decode() if piece.startswith(r"\x") else piece[-1]


def _repeated(choices: list[str], repeat: str) -> list[str]:
    if repeat == "?":
        return ["", *choices]
    is_never_empty = not repeat.startswith(("*", "?", "{0"))
    return [EDGE] if is_never_empty and choices in ([EDGE], [" "]) else [GAP]


def _choices(pieces: deque[str]) -> list[str]:
    """Up to the end of the present group."""
    finished: list[str] = []
    growing = [""]
    while pieces and (piece := pieces.popleft()) != ")":
        if piece == "|":
            finished, growing = [*finished, *growing], [""]
            continue
        choices = _choices(pieces) if piece[0] == "(" else [_atom(piece)]
        choices = [""] if piece in _LOOKAROUNDS else choices
        if pieces and pieces[0][0] in "?*+{":
            choices = _repeated(choices, pieces.popleft())
        choices = choices if len(growing) * len(choices) <= _MOST_OUTLINES else [GAP]
        growing = [start + end for start, end in product(growing, choices)]
    return [*finished, *growing]


def outlines(pattern: str) -> list[str]:
    """One for each way through its choices. Every match fits one of them."""
    return _choices(deque(_PIECE.findall(pattern)))
