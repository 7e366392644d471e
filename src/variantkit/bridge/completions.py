"""Translates between LocalAI's Predict calls and OpenAI-style requests and events. Pure."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from .messages import BadRequestError, BridgeError, Fields, Request, stated

_TOOL_CHOICES = ("auto", "none", "required")


def _from_json(text: str, what: str, kind: type) -> Any:  # noqa: ANN401 - of that kind
    """Go writes an empty list or map as null."""
    try:
        value = json.loads(text or "null")
    except (ValueError, RecursionError) as error:
        raise BadRequestError(f"{what} is not JSON: {error}.") from None
    if not isinstance(value, kind | None):
        raise BadRequestError(f"{what} must be a JSON {'array' if kind is list else 'object'}.")
    return value or kind()


def _sampling(request: Request, keys: Mapping[str, str]) -> Fields:
    body: Fields = {}
    for field, key in keys.items():
        values = stated(request, field)
        # A greedy choice is the same under any TopK, and with none the engine sorts its vocabulary for each token.
        if not values or (field == "TopK" and request.Temperature <= 0):
            continue
        if field == "LogitBias":
            body[key] = _from_json(values[0], field, dict)
        else:
            body[key] = values if field == "StopPrompts" else values[0]
    return body


def _message(message: Request) -> Fields:
    optional = {name: getattr(message, name) for name in ("name", "tool_call_id", "reasoning_content")}
    optional["tool_calls"] = _from_json(message.tool_calls, "A message's tool_calls", list)
    given = {name: value for name, value in optional.items() if value}
    return {"role": message.role, "content": message.content} | given


def _messages(request: Request) -> list[Fields]:
    """LocalAI sends pictures and sounds apart. They belong to the user's last message."""
    messages = [_message(message) for message in request.Messages]
    media = [{"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{each}"}} for each in request.Images]
    media += [{"type": "input_audio", "input_audio": {"data": each, "format": "wav"}} for each in request.Audios]
    if media:
        last = next((message for message in reversed(messages) if message["role"] == "user"), messages[-1])
        last["content"] = [{"type": "text", "text": last["content"]}, *media]
    return messages


def _function_name(tool: object) -> object:
    function = tool.get("function") if isinstance(tool, dict) else None
    return function.get("name") if isinstance(function, dict) else None


def _tools(request: Request) -> Fields:
    tools = _from_json(request.Tools, "Tools", list)
    # With a grammar, LocalAI has made it from the tools and reads the calls out of the text itself.
    if not tools or request.Grammar:
        return {}
    if not all(map(_function_name, tools)):
        raise BadRequestError('Each of the tools must be like {"type": "function", "function": {"name": ...}}.')
    try:
        choice = json.loads(request.ToolChoice) or "auto"
    except (ValueError, RecursionError):
        choice = request.ToolChoice or "auto"
    if choice in _TOOL_CHOICES:
        return {"tools": tools, "tool_choice": choice}
    name = choice if isinstance(choice, str) else _function_name(choice)
    chosen = [tool for tool in tools if _function_name(tool) == name]
    if not chosen:
        raise BadRequestError(f"ToolChoice is not {', '.join(_TOOL_CHOICES)} or one of the tools: {request.ToolChoice}")
    return {"tools": chosen, "tool_choice": "required"}


def generation_request(request: Request, keys: Mapping[str, str]) -> tuple[str, Fields]:
    """The kind of route, and the body. It always streams, so that the engine sees at once when a call is cancelled."""
    if request.Videos:
        raise BadRequestError("This backend takes no videos. Send pictures or sounds.")
    if any(":" in each for each in request.Audios):  # llama-server would fetch an address
        raise BadRequestError("Each of the Audios must be the sound itself, in base64.")
    body = _sampling(request, keys) | {"stream": True, "stream_options": {"include_usage": True}}
    if request.UseTokenizerTemplate and request.Messages:
        variables = _from_json(request.Metadata.get("chat_template_kwargs", ""), "chat_template_kwargs", dict)
        return "chat", body | _tools(request) | {"messages": _messages(request), "chat_template_kwargs": variables}
    media = [*request.Images, *request.Audios]
    prompt = {"prompt_string": request.Prompt, "multimodal_data": media} if media else request.Prompt
    return "completion", body | {"prompt": prompt}


def _tool_call(call: Fields) -> Fields:
    function = call.get("function") or {}
    texts = {"id": call.get("id"), "name": function.get("name"), "arguments": function.get("arguments")}
    return {"index": call.get("index", 0)} | {name: text or "" for name, text in texts.items()}


def reply_to(event: Fields) -> Fields:
    """Empty if the event says nothing."""
    reply: Fields = {}
    choice = event["choices"][0] if event.get("choices") else {}
    delta = choice.get("delta") or {}
    if text := choice.get("text") or delta.get("content"):
        reply["message"] = text.encode()
    parsed = {name: delta[name] for name in ("content", "reasoning_content") if delta.get(name)}
    if delta.get("tool_calls"):
        parsed["tool_calls"] = [_tool_call(call) for call in delta["tool_calls"]]
    if parsed:
        reply["chat_deltas"] = [parsed]
    if usage := event.get("usage"):
        reply |= {"tokens": usage["completion_tokens"], "prompt_tokens": usage["prompt_tokens"]}
    if timings := event.get("timings"):
        reply["timing_prompt_processing"] = timings.get("prompt_ms")
        reply["timing_token_generation"] = timings.get("predicted_ms")
    return reply


def _whole_delta(deltas: list[Fields]) -> Fields:
    calls: dict[int, Fields] = {}
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls", ())):
        call = calls.setdefault(piece["index"], piece | {"arguments": ""})
        call["id"] = piece["id"] or call["id"]
        call["name"] = piece["name"] or call["name"]
        call["arguments"] += piece["arguments"]
    texts = {name: "".join(delta.get(name, "") for delta in deltas) for name in ("content", "reasoning_content")}
    return texts | {"tool_calls": list(calls.values())}


def joined(replies: Iterable[Fields]) -> Fields:
    """Successive replies as one, with the last one's counts."""
    whole: Fields = {}
    texts, deltas = [], []
    for reply in replies:
        whole |= reply
        texts.append(reply.get("message", b""))
        deltas += reply.get("chat_deltas", ())
    return whole | {"message": b"".join(texts), "chat_deltas": [_whole_delta(deltas)] if deltas else []}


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
    """Forces a tool call from a model whose chat template knows no tools, with a system message and a JSON schema."""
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
