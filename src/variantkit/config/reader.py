"""Turns a TOML or JSON file, as people save it, into a model or one message with all its faults."""

import codecs
import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from variantkit.errors import InputError
from variantkit.model.base import suggest

MAX_FILE_BYTES = 1 << 20
MAX_FAULTS = 30
ModelT = TypeVar("ModelT", bound=BaseModel)
Location = Sequence[str | int]

_PLAINER = {"tuple_type": "should be a list", "model_type": "should be a table", "dict_type": "should be a table"}
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def encoding_of(start: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if start.startswith(mark):
            return encoding
    if start[1:4:2] == b"\0\0" and start[0]:
        return "utf-16-le"
    return "utf-16-be" if start[0:3:2] == b"\0\0" and start[1:2] != b"\0" else "utf-8-sig"


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 MiB.", "Check that it is the file you meant.")
    try:
        return re.sub(r"\r\n?", "\n", content.decode(encoding_of(content)))
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text.", "Save it as UTF-8.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the key '{key}' appears twice")
        fields[key] = value
    return fields


def parse(text: str, path: Path, syntax: str) -> dict[str, Any]:
    if not text.strip() and syntax == "JSON":
        raise InputError(f"{path} is empty.", "Write it again.")
    try:
        fields = json.loads(text, object_pairs_hook=_without_repeats) if syntax == "JSON" else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        is_pasted = re.search("[\u201c\u201d\u00a0]", text)
        hint = "Replace its curly quotes or no-break spaces with plain ones." if is_pasted else "Correct it and retry."
        raise InputError(f"{path} is not valid {syntax}: {error}.", hint) from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} must hold one JSON object.", "Remove what is around it.")
    return fields


def read_toml(path: Path, model: type[ModelT]) -> ModelT:
    text = read_text(path)
    return validate(parse(text, path, "TOML"), model, path, text)


def read_json(path: Path, model: type[ModelT]) -> ModelT:
    text = read_text(path)
    return validate(parse(text, path, "JSON"), model, path, text)


def validate(fields: Mapping[str, Any], model: type[ModelT], path: Path, text: str) -> ModelT:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        schema = model.model_json_schema()
        # A value that fits no branch of a union is reported once, not once per branch.
        faults = {_place(fault["loc"]): _explain(fault, schema) for fault in error.errors()}
        raise faults_in(path, text, faults) from None


def faults_in(path: Path, text: str, faults: Mapping[Location, str]) -> InputError:
    located = sorted((line_of(place, text), ".".join(map(str, place)), fault) for place, fault in faults.items())
    lines = [f"  line {line}: {f'{place}: ' if place else ''}{fault}" for line, place, fault in located[:MAX_FAULTS]]
    count = f"{len(faults)} faults" if len(faults) > 1 else "a fault"
    return InputError("\n".join([f"{path} has {count}:", *lines]), "Correct the file; docs/formats.md describes it.")


def _place(location: Location) -> Location:
    return tuple(step for step in location if step not in ("bool", "int", "str", "[key]"))


def line_of(place: Location, text: str) -> int:
    """The line of the deepest key of `place` that the text holds. Neither parser keeps positions."""
    text = re.sub(r"(?m)^\s*#.*", lambda comment: re.sub(r"[^\n]", " ", comment[0]), text)
    position, skip = 0, 0
    for step in place:
        if isinstance(step, int):
            skip = step
            continue
        key = re.compile(rf"""(?<![\w-]){re.escape(step)}["']?[ \t]*[=:.\]]""", re.IGNORECASE)
        if found := [match.start() for match in key.finditer(text, position)]:
            position = found[min(skip, len(found) - 1)]
        skip = 0
    return text.count("\n", 0, position) + 1


def _explain(fault: ErrorDetails, schema: dict[str, Any]) -> str:
    shown = repr(fault["input"])[:60]
    match fault["type"]:
        case "extra_forbidden":
            return f"unknown key. {suggest(str(fault['loc'][-1]), _keys_at(fault['loc'][:-1], schema))}"
        case "missing":
            return "this key is required"
        case "string_pattern_mismatch":
            return f"{shown} does not have the form {fault['ctx']['pattern']}"
        case "value_error":
            return fault["msg"].removeprefix("Value error, ")
    return f"{_PLAINER.get(fault['type'], fault['msg'].removeprefix('Input '))}, not {shown}"


def _keys_at(location: Location, schema: dict[str, Any]) -> list[str]:
    def resolve(node: dict[str, Any]) -> dict[str, Any]:
        node = node.get("anyOf", [node])[0]
        return dict(schema["$defs"][node["$ref"].rpartition("/")[2]]) if "$ref" in node else node

    node = schema
    for step in location:
        children = [node.get("properties", {}).get(step), node.get("items"), node.get("additionalProperties")]
        children += node.get("patternProperties", {}).values()
        node = resolve(next((child for child in children if isinstance(child, dict)), {}))
    return list(node.get("properties", {}))
