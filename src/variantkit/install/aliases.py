"""The usual names of an engine's library and headers. A part holds each file once, and no links. Pure."""

import re
from pathlib import PurePosixPath

from variantkit.model.part import FileRecord
from variantkit.model.record import Contents

_HEADERS = "lib/include/"
_VERSIONED = re.compile(r"lib/lib(?P<name>[^/.]+)(?:\.so(?:\.[0-9]+)+|(?:\.[0-9]+)+(?P<dylib>\.dylib))")
_GGML = {"ggml", "ggml-base"}


def _usual_path(path: str, libraries: set[str]) -> str:
    if path.startswith(_HEADERS):
        return path.removeprefix("lib/")
    found = _VERSIONED.fullmatch(path)
    if found and found["name"] in libraries:
        return f"lib/lib{found['name']}{found['dylib'] or '.so'}"
    return path


def aliases(contents: Contents) -> dict[str, FileRecord]:
    """Each second name, with the part's file that it is for."""
    files = {file.path: file for held in contents.parts if held.part.kind == "core" for file in held.files}
    offered = {PurePosixPath(path).stem for path in files if path.startswith("lib/pkgconfig/")}
    if not offered:
        return {}
    named = {_usual_path(path, offered | _GGML): file for path, file in files.items()}
    taken = {file.path for held in contents.parts for file in held.files}
    return {path: file for path, file in named.items() if path not in taken}
