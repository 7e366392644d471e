"""OpenAI-style events as LocalAI's replies. Pure."""

from collections.abc import Iterable

from .messages import Fields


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
