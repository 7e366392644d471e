"""Follows which backend a LocalAI log is about, since one log may cover many. Pure."""

import re
from dataclasses import dataclass
from functools import lru_cache

from variantkit.doctor.crashes.search import Match
from variantkit.doctor.crashes.timeline import Timeline
from variantkit.doctor.other_tools import CONTAINER_BACKENDS, engine_for

# A path may hold spaces, so it starts at the last slash that follows no other part of one.
_PATH = re.compile(r"""(?:^|[\s"'=:(\[`])(?P<path>\.{0,2}/(?:(?!\s\.{0,2}/|\s-|\s&&)[^"=:\\\t])*)$""")
_LONGEST_PATH = 400
# At start-up LocalAI lists every backend, used or not.
_ONLY_LISTED = "Registering backend"
_engine_for = lru_cache(maxsize=256)(engine_for)


@dataclass(frozen=True)
class LoggedBackend:
    name: str
    folder: str | None = None

    @property
    def engine(self) -> str | None:
        return _engine_for(self.name)


def _path_ending(text: str) -> str | None:
    found = _PATH.search(text[-_LONGEST_PATH:])
    return found["path"] if found else None


def _backend(match: Match) -> LoggedBackend | None:
    name = match.values["name"]
    if match.key == "backend_name":
        return LoggedBackend(name)
    # Its web API has paths under /backends/ too.
    is_backend = _engine_for(name) or "own_file" in match.values
    if not is_backend or _ONLY_LISTED in match.before:
        return None
    return LoggedBackend(name, _path_ending(match.before + match.values["folder"]))


def backend_at(line: int, timeline: Timeline) -> LoggedBackend | None:
    matches = sorted([*timeline.within("backend_name"), *timeline.within("backend_folder")], key=lambda each: each.at)
    asked = None
    for found in filter(None, (_backend(each) for each in reversed(matches) if each.line <= line)):
        # A model asks for `whisper`, and the folder that serves it is cpu-whisper.
        if asked and (asked.engine or asked.name) != (found.engine or found.name):
            break
        if found.folder:
            return found
        asked = asked or found
    return asked


def backends_directory(timeline: Timeline) -> str:
    """Where the log last shows the backends, or else where LocalAI's container has them."""
    for match in reversed(timeline.within("backend_folder")):
        is_backend = _engine_for(match.values["name"]) or "own_file" in match.values
        if is_backend and (folder := _path_ending(match.before + match.values["folder"])):
            return folder.rpartition("/")[0] or "/"
    return CONTAINER_BACKENDS


def container_note(path: str) -> str:
    if f"{path}/".startswith(f"{CONTAINER_BACKENDS}/"):
        return (
            f"{CONTAINER_BACKENDS} is the path inside LocalAI's container. Outside it, give the directory that is "
            "mounted there (`docker inspect` lists it), or your own backends directory."
        )
    return ""
