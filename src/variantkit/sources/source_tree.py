"""What can be told of an engine's source by reading it, before CMake has run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from variantkit.model.recipe.tables import ServerHook

_PROJECT_VERSION = re.compile(r"(?i)project\([^)]*VERSION\s+([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})")
_VERSION_PIECES = re.compile(r"set\(\w+_VERSION_(?:MAJOR|MINOR|PATCH)\s+([0-9]{1,9})\)")
_OPTION = re.compile(r"(?i)option\s*\(\s*(\w+)|\bset\s*\(\s*(\w+)\s[^()]*\bCACHE\b")
_COMMENT = re.compile(r"(?m)^\s*#.*")


@dataclass(frozen=True)
class SourceTree:
    root: Path

    def _text(self, path: str | Path) -> str:
        file = self.root / path
        return file.read_text("utf-8", errors="replace") if file.is_file() else ""

    def _texts(self, *patterns: str) -> Iterator[str]:
        return (self._text(file) for pattern in patterns for file in self.root.rglob(pattern))

    @cached_property
    def _cmake(self) -> str:
        return _COMMENT.sub("", "\n".join(self._texts("CMakeLists.txt", "*.cmake")))

    @property
    def version(self) -> str | None:
        """The one that its CMake project declares."""
        text = self._text("CMakeLists.txt")
        found = _PROJECT_VERSION.search(text)
        return found[1] if found else ".".join(_VERSION_PIECES.findall(text)[:3]) or None

    @cached_property
    def options(self) -> frozenset[str]:
        return frozenset("".join(names) for names in _OPTION.findall(self._cmake))

    def has_file(self, pattern: str) -> bool:
        return (self.root / pattern).is_file() or ("*" in pattern and any(self.root.glob(pattern)))

    def has_target(self, name: str) -> bool:
        """Engines name their targets through variables and loops, so any mention counts. The build then checks."""
        return bool(re.search(rf"[\s(\"]{re.escape(name)}[\s)\"]", self._cmake))

    def defines(self, file: str, function: str, fields: tuple[str, ...] = ()) -> bool:
        """As variantkit_hook looks for a function, in hooks.cmake."""
        text = self._text(file)
        definitions = set(re.findall(rf"\n(?:[A-Za-z_][^\n;(]*[ *&])?{function}\([^;{{]*\)[ \n]*{{", text))
        return len(definitions) == 1 and all(field in text for field in fields)

    def takes(self, hook: ServerHook) -> bool:
        return self._text(hook.file).count(hook.before) == 1

    def mentions(self, word: str) -> bool:
        return any(word in text for text in self._texts("*.c", "*.cc", "*.cpp", "*.h", "*.hpp"))
