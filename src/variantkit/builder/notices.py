"""Licences that a source keeps only in comments, as single-file libraries do."""

import re
from collections.abc import Iterable
from pathlib import Path

# Literals are matched too, so that a "/*" inside one starts no comment.
_COMMENT_OR_LITERAL = re.compile(
    r"""(?P<comment>/\*.*?\*/|//[^\n]*(?:\n[ \t]*//[^\n]*)*)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL
)
_NOTICE = re.compile(
    r"copyright:? +(?:\(c\)|©|[0-9]{4})|SPDX-\w|public domain|MIT licen[cs]e|permission is hereby granted",
    re.IGNORECASE,
)


def notices_in(code: str) -> list[str]:
    if not _NOTICE.search(code):
        return []
    comments = (found["comment"] for found in _COMMENT_OR_LITERAL.finditer(code))
    return list(dict.fromkeys(comment for comment in comments if comment and _NOTICE.search(comment)))


def notices_of(files: Iterable[Path], source: Path) -> str:
    """Each under the name of its file. Empty if there is none."""
    sections = []
    for file in sorted(files):
        if notices := notices_in(file.read_text(encoding="utf-8", errors="replace")):
            sections.append("\n\n".join([f"==== {file.relative_to(source).as_posix()} ====", *notices]) + "\n")
    return "\n".join(sections)
