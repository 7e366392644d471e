"""The calls of a language model."""

import math
import os
import re
from collections.abc import Iterator

from . import web
from .call import Call
from .completions import as_json_request, as_tool_call, generation_request, joined, reply_to
from .messages import BadRequestError, Fields, Request, UnsupportedError
from .process import say

_THOUGHTS = re.compile(r"reasoning_content|</?[\w:]*think(ing)?>|\[THINK\]|<\|channel\|>analysis")


def _replies(call: Call, kind: str, body: Fields) -> Iterator[Fields]:
    for batch in web.events(call, kind, body):
        if replies := [reply for reply in map(reply_to, batch) if reply]:
            yield joined(replies)


def _template_knows_tools(call: Call) -> bool:
    properties = web.ask(call, "properties") if call.table.routes.get("properties") else {}
    return bool(properties.get("chat_template_caps", {}).get("supports_tool_calls", True))


def describe(call: Call, _request: Request) -> Fields:
    """LocalAI learns from the prompt whether the model's answer starts inside its thoughts."""
    properties = web.ask(call, "properties")
    chat = {"messages": [{"role": "user", "content": "test"}]}
    thinking, plain = (
        web.ask(call, "template", chat | {"chat_template_kwargs": {"enable_thinking": is_on}})["prompt"]
        for is_on in (True, False)
    )
    always_thinks = _THOUGHTS.search(properties.get("chat_template", ""))
    answer = {"supports_thinking": thinking != plain or bool(always_thinks), "rendered_template": thinking}
    return answer | {"media_marker": properties.get("media_marker", "")}


def predict_stream(call: Call, request: Request) -> Iterator[Fields]:
    kind, body = generation_request(request, call.table.fields)
    choice = body.get("tool_choice", "none")
    if choice != "none" and not _template_knows_tools(call):
        if choice == "required":
            return iter([as_tool_call(_replies(call, kind, as_json_request(body)), f"call_{os.urandom(12).hex()}")])
        say("this model's chat template knows no tools, so it calls one only when tool_choice requires it")
    return _replies(call, kind, body)


def predict(call: Call, request: Request) -> Fields:
    return joined(predict_stream(call, request))


def tokenize(call: Call, request: Request) -> Fields:
    tokens = web.ask(call, "tokenize", {"content": request.Prompt})["tokens"]
    return {"length": len(tokens), "tokens": tokens}


def _unit_mean(vectors: list[list[float]]) -> list[float]:
    sums = [sum(column) for column in zip(*vectors, strict=True)]
    length = math.hypot(*sums) or 1.0
    return [each / length for each in sums]


def embed(call: Call, request: Request) -> Fields:
    try:
        answer = web.ask(call, "embedding", {"content": list(request.EmbeddingTokens) or request.Embeddings})
    except UnsupportedError:
        raise UnsupportedError("This model is not loaded to embed. Set `embeddings: true` in its config.") from None
    vectors = answer[0]["embedding"]
    is_per_token = call.model.options.get("pooling") == "none"
    if len(vectors) > 1 and not is_per_token:
        vectors = [_unit_mean(vectors)]  # a chat model does no pooling of its own
    return {
        "embeddings": [number for vector in vectors for number in vector],
        "tokens": len(vectors),
        "dim": len(vectors[0]),
        "layout": "EMBEDDING_LAYOUT_PER_TOKEN" if is_per_token else "EMBEDDING_LAYOUT_FINAL",
    }


def rerank(call: Call, request: Request) -> Fields:
    documents = list(request.documents)
    if not documents:
        raise BadRequestError("There are no documents to rank.")
    top_n = request.top_n if request.top_n > 0 else len(documents)
    try:
        answer = web.ask(call, "rerank", {"query": request.query, "documents": documents, "top_n": top_n})
    except UnsupportedError:
        raise UnsupportedError("This model is not loaded to rank. Set `reranking: true` in its config.") from None
    results = [
        {"index": each["index"], "text": documents[each["index"]], "relevance_score": each["relevance_score"]}
        for each in answer["results"]
    ]
    return {"usage": {name: answer["usage"][name] for name in ("total_tokens", "prompt_tokens")}, "results": results}
