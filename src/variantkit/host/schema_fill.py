"""Gives plain values the order and the defaults that a model would, from the model's JSON Schema. Pure.

It converts nothing and explains nothing: whatever is not right as it stands is left to the model.
"""

import re
from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]


class NotPlainError(Exception):
    """The value, or the schema, takes the model itself to judge."""


_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}
_CHECKS: dict[str, Callable[[Any, Any], object]] = {
    "enum": lambda value, choices: value in choices,
    "pattern": lambda value, pattern: re.fullmatch(pattern, value),
    "minimum": lambda value, least: value >= least,
    "maxLength": lambda value, most: len(value) <= most,
    "maxItems": lambda value, most: len(value) <= most,
    "required": lambda value, names: value.keys() >= set(names),
}
_NOTES = {"$schema", "$defs", "title", "description", "default"}
_STRUCTURE = {"type", "items", "properties", "additionalProperties", "patternProperties"}


def _require(condition: object) -> None:
    if not condition:
        raise NotPlainError


def _filled_object(fields: dict[str, Any], schema: Schema, definitions: Schema) -> dict[str, Any]:
    if "patternProperties" in schema:
        ((pattern, of_values),) = schema["patternProperties"].items()
        _require(all(re.fullmatch(pattern, name) for name in fields))
        return {name: filled(value, of_values, definitions) for name, value in fields.items()}
    _require("properties" in schema and fields.keys() <= schema["properties"].keys())
    values = {
        name: filled(fields[name], of_field, definitions) if name in fields else of_field.get("default")
        for name, of_field in schema["properties"].items()
    }
    return {name: value for name, value in values.items() if value is not None}


def filled(value: Any, schema: Schema, definitions: Schema) -> object:  # noqa: ANN401 - the schema says what it is
    """Keys whose value is None are left out."""
    if "$ref" in schema:
        return filled(value, definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        _require(schema["anyOf"][1:] == [{"type": "null"}])
        return None if value is None else filled(value, schema["anyOf"][0], definitions)
    _require(type(value) is _TYPES.get(schema.get("type", "")))
    for keyword in schema.keys() - _NOTES - _STRUCTURE:
        _require(keyword in _CHECKS and _CHECKS[keyword](value, schema[keyword]))
    if isinstance(value, dict):
        return _filled_object(value, schema, definitions)
    if isinstance(value, list):
        return [filled(item, schema["items"], definitions) for item in value]
    _require(not isinstance(value, str) or value.isprintable())  # a variable may hold bytes that are not text
    return value
