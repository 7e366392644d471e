"""Turns a TOML or JSON file, as people save it, into a model or into one message that lists all its mistakes."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import tomli
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from variantkit.errors import InputError
from variantkit.model.base import suggest

MAX_FILE_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_FAULTS = 30
ModelT = TypeVar("ModelT", bound=BaseModel)
Location = Sequence[str | int]

_WORDING = {"tuple_type": "should be a list", "model_type": "should be a table", "dict_type": "should be a table"}


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 MiB.", "Check that it is the file you meant.")
    try:
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path} is not UTF-8 or UTF-16 text, at line {line}.", "Save it as UTF-8.") from None


def _refuse_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the key '{key}' appears twice")
        fields[key] = value
    return fields


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while containers := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        level = [child for each in containers for child in (each.values() if isinstance(each, dict) else each)]
    return depth


def _too_deep(path: Path) -> InputError:
    return InputError(f"{path} nests deeper than the limit of {MAX_DEPTH} levels.", "Check that it is the right file.")


def parse(text: str, path: Path, syntax: str) -> dict[str, Any]:
    if not text.strip() and syntax == "JSON":
        raise InputError(f"{path} is empty.", "Write it again.")
    try:
        fields = json.loads(text, object_pairs_hook=_refuse_duplicate_keys) if syntax == "JSON" else tomli.loads(text)
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError as error:
        is_pasted = re.search("[\u201c\u201d\u00a0]", text)
        hint = "Replace its curly quotes or no-break spaces with plain ones." if is_pasted else "Correct it and retry."
        raise InputError(f"{path} is not valid {syntax}: {error}.", hint) from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} must hold one JSON object.", "Remove what is around it.")
    if _depth(fields) > MAX_DEPTH:
        raise _too_deep(path)
    return fields


def read_toml(path: Path, model: type[ModelT]) -> ModelT:
    text = read_text(path)
    return validate(parse(text, path, "TOML"), model, path, text)


def read_json(path: Path, model: type[ModelT]) -> ModelT:
    text = read_text(path)
    return validate(parse(text, path, "JSON"), model, path, text)


def validate(fields: Mapping[str, Any], model: type[ModelT], path: Path | str, text: str = "") -> ModelT:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        schema = model.model_json_schema()
        # A value that fits no branch of a union is reported once, not once per branch.
        by_place = {_place(fault["loc"]): fault for fault in error.errors(include_url=False)}
        faults = {place: _explain(fault, schema) for place, fault in islice(by_place.items(), MAX_FAULTS)}
        raise faults_in(path, text, faults, len(by_place)) from None


def faults_in(path: Path | str, text: str, faults: Mapping[Location, str], total: int | None = None) -> InputError:
    """An error that lists the faults by line. Only the first few are listed, since each costs a search of the text."""
    total = total or len(faults)
    uncommented = re.sub(r"(?m)^[ \t]*#.*", "", text)
    located = sorted(
        (_line_of(place, uncommented), ".".join(map(str, place))[:200], fault)
        for place, fault in islice(faults.items(), MAX_FAULTS)
    )
    lines = [
        "  " + ": ".join(filter(None, (f"line {line}" if text else "", place, fault[:2000])))
        for line, place, fault in located
    ]
    count = f"{total} faults" if total > 1 else "a fault"
    return InputError("\n".join([f"{path} has {count}:", *lines]), "Correct the file; docs/formats.md describes it.")


def _place(location: Location) -> Location:
    return tuple(step for step in location if step not in ("bool", "int", "str", "[key]"))


def _line_of(place: Location, text: str) -> int:
    """The line of the deepest key of `place` that the text holds. Neither parser keeps positions."""
    position, skip = 0, 0
    for step in place:
        if isinstance(step, int):
            skip = step
            continue
        key = re.compile(rf"""(?<![\w-]){re.escape(step[:200])}["']?[ \t]*[=:.\]]""", re.IGNORECASE)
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
    return f"{_WORDING.get(fault['type'], fault['msg'].removeprefix('Input '))}, not {shown}"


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
