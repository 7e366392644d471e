"""The part of a failed command's output that says why. Pure."""

import re
from collections.abc import Sequence

_LINES, _COLUMNS = 15, 300


def error_excerpt(lines: Sequence[str], errors: Sequence[re.Pattern[str]]) -> str:
    """Indented, from the first line that the earliest of `errors` matches. With no match, the end."""
    starts = (place for pattern in errors for place, line in enumerate(lines) if pattern.search(line[:_COLUMNS]))
    shown = lines[next(starts, -_LINES) :][:_LINES]
    return "\n".join(f"  {line[:_COLUMNS].rstrip()}" for line in shown)
