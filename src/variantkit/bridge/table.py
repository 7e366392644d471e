"""localai.json: the recipe's `[localai]` table, which variantkit checked when it wrote the file."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path

from .errors import BridgeError
from .messages import Fields

_FORMAT = 1


@dataclass(frozen=True)
class Table:
    engine: str
    args: list[str]
    program: str = "variantkit-worker"
    listen: list[str] = field(default_factory=lambda: ["--socket", "{socket}"])
    flags: dict[str, list[str]] = field(default_factory=dict)
    options: dict[str, list[str]] = field(default_factory=dict)
    passes_flags: bool = False
    companion: Fields = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    routes: dict[str, str] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)
    transcription: Fields = field(default_factory=dict)
    speech: Fields = field(default_factory=dict)


def read_table(root: Path) -> Table:
    path = root / "localai.json"
    known = {each.name for each in fields(Table)}
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != _FORMAT:
            raise BridgeError(f"{path} is of another release of variantkit. Export the backend again.")
        given = {key: value for key, value in document["localai"].items() if key in known and value is not None}
        return Table(engine=document["engine"], **given)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise BridgeError(f"Cannot read {path}: {error}. Export the backend again.") from None
