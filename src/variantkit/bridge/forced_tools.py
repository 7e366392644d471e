"""A required tool call from a model whose chat template knows no tools, which would answer in prose. Pure."""

import json
from collections.abc import Iterable

from .errors import BridgeError
from .messages import Fields
from .replies import joined


def _call_schema(function: Fields) -> Fields:
    arguments = function.get("parameters") or {"type": "object", "additionalProperties": False}
    return {
        "type": "object",
        "properties": {"name": {"const": function["name"]}, "arguments": arguments},
        "required": ["name", "arguments"],
        "additionalProperties": False,
    }


def _definitions(functions: list[Fields]) -> Fields:
    """A reference starts from the top of the whole schema, so what it names must move there."""
    found: Fields = {}
    for function in functions:
        for key in ("$defs", "definitions"):
            if named := (function.get("parameters") or {}).get(key):
                found[key] = found.get(key, {}) | named
    return found


def as_json_request(body: Fields) -> Fields:
    """The tools go into the system message, and a schema allows only a call of one."""
    functions = [tool["function"] for tool in body["tools"]]
    told = f"Answer by calling one of these functions, as JSON with its name and arguments: {json.dumps(functions)}"
    first, *others = body["messages"]
    if first["role"] == "system" and isinstance(first["content"], str):
        messages = [first | {"content": f"{first['content']}\n\n{told}"}, *others]
    else:
        messages = [{"role": "system", "content": told}, first, *others]
    schema = {"anyOf": [_call_schema(function) for function in functions]} | _definitions(functions)
    kept = {key: value for key, value in body.items() if key not in ("tools", "tool_choice")}
    return kept | {"messages": messages, "response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


def as_tool_call(replies: Iterable[Fields], identifier: str) -> Fields:
    whole = joined(replies)
    try:
        made = json.loads(whole["message"])
    except ValueError:
        raise BridgeError("The model stopped before it had finished its tool call. Allow it more tokens.") from None
    arguments = json.dumps(made["arguments"], ensure_ascii=False)
    call = {"index": 0, "id": identifier, "name": made["name"], "arguments": arguments}
    return whole | {"message": b"", "chat_deltas": [{"tool_calls": [call]}]}
