"""Follows which backend a LocalAI log is about, since one log may tell of many."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from variantkit.doctor.other_tools import CONTAINER_BACKENDS, engine_for, export_command, localai_names, no_replacement

_NAME = r"[\w+][\w.+-]{0,99}"
# Each starts with plain text, as the clues do.
_FOLDER = re.compile(rf"/(?:(?<=backends/)(?P<name>{_NAME})/(?P<own_file>run\.sh|lib/|venv/)?|run\.sh)")
# As backend=NAME, in JSON, or in a sentence.
_ASKED_FOR = re.compile(rf"""backend(?:=\\?"?|\\?": ?\\?"|:? '|(?<=with backend) )(?=[a-z])(?P<name>{_NAME})""")
# A path may hold spaces only as the quoted value of a field.
_PATH_START = re.compile(
    r"""(?:=\\?"|": ?\\?")(?P<quoted>/[^"\\:]*)$|(?<![^\s"'=:(\[`])(?P<bare>\.{0,2}/[^\s"'\\]*)$"""
)
_LONGEST_PATH = 400
_MOST_SIGHTINGS = 100
# At start-up it lists them all.
_ONLY_LISTED = "Registering backend"


@dataclass(frozen=True)
class LoggedBackend:
    name: str | None = None
    folder: str | None = None

    def after(self, text: str, span: tuple[int, int]) -> "LoggedBackend":
        """What the log is about once that span of the text has been read."""
        at_folder, folder = _last_folder(text, span)
        at_name, name = _last_name(text, span)
        known = folder or self
        # A model asks for `whisper`, and the folder that serves it is cpu-whisper.
        is_same = name and known.name and (engine_for(name) or name) == (engine_for(known.name) or known.name)
        return LoggedBackend(name) if name and at_name > at_folder and not is_same else known

    def fix(self, engine: str | None, gpu: str | None) -> str:
        """`engine` is a guess, for a log that names no backend."""
        if self.name and not (engine := engine_for(self.name)):
            return no_replacement(self.name)
        name = self.name or localai_names().get(engine or "", "BACKEND")
        return export_command(engine or "ENGINE", self.folder or f"{CONTAINER_BACKENDS}/{name}", gpu)


def _sightings(pattern: re.Pattern[str], text: str, span: tuple[int, int]) -> Iterator[tuple[re.Match[str], str]]:
    """The last first, each with what precedes it in its line."""
    for found in reversed(deque(pattern.finditer(text, *span), maxlen=_MOST_SIGHTINGS)):
        before = text[max(0, found.start() - _LONGEST_PATH) : found.start()].rpartition("\n")[2]
        if _ONLY_LISTED not in before:
            yield found, before


def _last_folder(text: str, span: tuple[int, int]) -> tuple[int, LoggedBackend | None]:
    for found, before in _sightings(_FOLDER, text, span):
        start = _PATH_START.search(before)
        path = (start["quoted"] or start["bare"]) if start else None
        # Its web API has paths under /backends/ too.
        if found["name"] and (found["own_file"] or engine_for(found["name"])):
            return found.start(), LoggedBackend(found["name"], path and f"{path}/{found['name']}")
        if not found["name"] and path and engine_for(name := path.rpartition("/")[2]):
            return found.start(), LoggedBackend(name, path)
    return -1, None


def _last_name(text: str, span: tuple[int, int]) -> tuple[int, str | None]:
    for found, _ in _sightings(_ASKED_FOR, text, span):
        return found.start(), found["name"]
    return -1, None
