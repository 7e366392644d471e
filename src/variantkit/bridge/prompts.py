"""A Predict request as the body of an OpenAI-style one. Pure."""

import json
from collections.abc import Mapping
from typing import Any

from .errors import BadRequestError
from .messages import Fields, Request, stated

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
