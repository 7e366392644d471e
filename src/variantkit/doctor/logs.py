"""Reads a crash log, in constant memory, and names the causes that it has evidence for."""

import codecs
import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import Field

from variantkit.archive import Readable
from variantkit.audit import x86
from variantkit.audit.binary import UNNAMED
from variantkit.doctor.log_backends import LoggedBackend
from variantkit.doctor.other_tools import BESIDE_OLLAMA
from variantkit.files import CHUNK
from variantkit.model.base import Format, Pattern, StrictModel

_OVERLAP = 2048  # longer than any clue can match
_CONTEXT = 100
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}m")
_ENGINES = ("qwentts", "whisper", "llama")


class Signature(StrictModel):
    id: str
    needs: tuple[str | tuple[str, ...], ...] = Field(description="A list inside the list means any one of those.")
    unless: tuple[str, ...] = ()
    ordered: bool = False
    cause: str
    details: dict[str, str] = Field(default={})
    fix: str
    gpu: str | None = Field(default=None, description="The --gpu of an export, which is the fix inside LocalAI.")


class Signatures(StrictModel):
    format: Format
    clues: dict[str, Pattern]
    localai: tuple[str, ...]
    ollama: tuple[str, ...]
    causes: tuple[Signature, ...]


@cache
def signatures() -> Signatures:
    return Signatures.model_validate(tomllib.loads(Path(__file__).with_name("signatures.toml").read_text()))


@dataclass(frozen=True)
class Clue:
    line: int
    text: str
    values: dict[str, str]
    backend: LoggedBackend


@dataclass(frozen=True)
class Finding:
    id: str
    cause: str
    evidence: list[str]
    fix: str


def _windows(stream: Readable) -> Iterator[tuple[int, str, int]]:
    """Overlapping pieces: each with the number of its first line, and how far a match may start."""
    chunk = stream.read(CHUNK)
    decoder = codecs.getincrementaldecoder(json.detect_encoding(chunk))(errors="replace")
    line, text = 1, ""
    while chunk:
        text += decoder.decode(chunk)
        if "\x1b" in text:
            text = _COLOUR.sub("", text)
        chunk = stream.read(CHUNK)
        limit = max(0, len(text) - _OVERLAP) if chunk else len(text)
        yield line, text, limit
        line, text = line + text.count("\n", 0, limit), text[limit:]


def _find_clues(stream: Readable) -> dict[str, Clue]:
    patterns = {name: re.compile(pattern) for name, pattern in signatures().clues.items()}
    followers = {name for each in signatures().causes if each.ordered for name in each.needs[1:]}
    clues: dict[str, Clue] = {}
    backend, followed = LoggedBackend(), 0
    for first_line, text, limit in _windows(stream):
        for name, pattern in patterns.items():
            if name in clues and name not in followers:
                continue
            # Where order matters, the last sighting of what follows is the one that counts.
            matches = [
                each
                for each in (pattern.finditer(text) if name in followers else [pattern.search(text)])
                if each and each.start() < limit
            ]
            if matches:
                found = matches[-1]
                line = first_line + text.count("\n", 0, found.start())
                before = text[max(0, found.start() - _CONTEXT) : found.start()].rpartition("\n")[2]
                after = text[found.end() : found.end() + _CONTEXT].partition("\n")[0]
                about = backend.after(text, (followed, found.end() + len(after)))
                clues[name] = Clue(line, f"{before}{found[0]}{after}".strip(), found.groupdict(), about)
        # To the end of a line, so that no path is cut in two.
        line_end = max(limit, text.find("\n", limit))
        backend, followed = backend.after(text, (followed, line_end)), line_end - limit
    return clues


def _decoded(values: dict[str, str]) -> dict[str, str]:
    if "bytes" not in values:
        return {}
    instruction, flags = x86.decoder().decode_first(bytes(int(byte, 16) for byte in values["bytes"].split()))
    features = [flag.upper() for flag in flags if flag != UNNAMED]
    if UNNAMED in flags:
        features.append(f"{'perhaps more' if features else 'something'} that cannot be named, as {x86.NO_FULL_DECODER}")
    return {"instruction": instruction, "features": " and ".join(features) or "no optional feature"}


def _finding(signature: Signature, clues: dict[str, Clue]) -> Finding | None:
    options = [[need] if isinstance(need, str) else need for need in signature.needs]
    needed = [next((clues[name] for name in names if name in clues), None) for names in options]
    seen = [clue for clue in needed if clue]
    in_order = not signature.ordered or seen == sorted(seen, key=lambda clue: clue.line)
    if len(seen) < len(needed) or not in_order or any(name in clues for name in signature.unless):
        return None
    details = {name: text for name, text in signature.details.items() if name in clues}
    seen += [clues[name] for name in details]
    values = {key: value for clue in seen for key, value in clue.values.items()}
    engine = next((name for name in _ENGINES if name in clues), None)
    values |= _decoded(values) | {"engine": engine or "ENGINE"}
    cause = " ".join((signature.cause, *details.values())).format_map(values)
    if values.get("features") == "no optional feature":
        return None  # a deliberate trap, such as ud2, and no fault of the CPU
    evidence = [f"line {line}: {text}" for line, text in sorted({clue.line: clue.text for clue in seen}.items())]
    fix = signature.fix.format_map(values)
    if clues.keys() & signatures().localai:
        gpu = signature.gpu and signature.gpu.format_map(values)
        fix = seen[len(needed) - 1].backend.fix(engine, gpu)
    elif clues.keys() & signatures().ollama:
        cause = f"{cause} {BESIDE_OLLAMA}"
    return Finding(signature.id, cause, evidence, fix)


def diagnose(stream: Readable) -> list[Finding]:
    clues = _find_clues(stream)
    return [finding for signature in signatures().causes if (finding := _finding(signature, clues))]
