"""Says each problem once, however many files have it. Pure."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Fault:
    text: str
    path: str = ""
    kind: str = ""
    """Faults of the same kind are reported as one. Faults with no kind are merged only if their text is the same."""


@dataclass(frozen=True)
class Findings:
    refusals: list[Fault] = field(default_factory=list)
    warnings: list[Fault] = field(default_factory=list)


def said_once(faults: Iterable[Fault]) -> list[str]:
    """The first of each kind, with the number of files that have it."""
    kinds: dict[str, list[Fault]] = {}
    for fault in faults:
        kinds.setdefault(fault.kind or fault.text, []).append(fault)
    lines = []
    for alike in kinds.values():
        count = len({fault.path for fault in alike})
        lines.append(alike[0].text + (f" ({count} files in all)" if count > 1 else ""))
    return lines
