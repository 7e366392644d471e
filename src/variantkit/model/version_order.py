"""Comparing versions."""

import re
from collections.abc import Iterable


def version_key(version: str) -> tuple[int, ...]:
    """Orders versions by their numbers, so that 2.9 < 2.10 and 12 == 12.0."""
    numbers = [int(number[:18]) for number in re.findall(r"[0-9]+", version)]
    while numbers and numbers[-1] == 0:
        numbers.pop()
    return tuple(numbers)


def major_version(version: str) -> int:
    return next(iter(version_key(version)), 0)


def newest(versions: Iterable[str | None]) -> str | None:
    return max(filter(None, versions), key=version_key, default=None)


def is_older(found: str | None, needed: str | None) -> bool:
    """An unknown version refuses nothing."""
    return found is not None and needed is not None and version_key(found) < version_key(needed)
