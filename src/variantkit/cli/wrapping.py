"""Wraps text at words, and keeps whole what is meant to be pasted. Pure."""

import re

# In backticks, an option with its value, or a command that follows a colon or begins its line.
_COMMAND = r"variantkit |sudo |mkdir -p |skopeo copy |export \w+="
_WORD = re.compile(rf"(?:(?<=: )|^)(?:{_COMMAND}).*|(?:`[^`]*`|--[a-z-]+ (?=\S)|\S)+")


def _wrapped_line(line: str, columns: int, hanging: str, start: str) -> list[str]:
    text = line.lstrip(" ")
    indent = line.removesuffix(text)
    if len(start + line) <= columns or not text:
        return [start + line]
    first, *words = _WORD.findall(text) or [text]
    lines = [start + indent + first]
    for word in words:
        if len(lines[-1]) + 1 + len(word) > columns:
            lines.append(hanging + indent + word)
        else:
            lines[-1] += f" {word}"
    return lines


def wrapped(text: str, columns: int, hanging: str = "", start: str = "") -> str:
    """`start` begins the first line, and `hanging` each continuation. A word too long is left to the terminal."""
    if not columns:
        return start + text
    first, *others = text.split("\n")
    lines = _wrapped_line(first, columns, hanging, start)
    for line in others:
        lines += _wrapped_line(line, columns, hanging, "")
    return "\n".join(lines)
