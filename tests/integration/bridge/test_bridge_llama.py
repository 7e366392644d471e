"""A language model's calls through the bridge, with the real SmolLM2."""

import json
import math
import os
import signal

import pytest
from grpc import StatusCode
from support import engines, localai
from support.localai import failure
from support.registry import wait_for
from support.tools import BUILD_CACHE, vk

pytestmark = pytest.mark.builds
FRANCE = "The capital of France is"
ENDLESS = {"Prompt": "Once upon a time", "IgnoreEOS": True, "Tokens": 8000}
CITY = {"type": "object", "properties": {"city": {"$ref": "#/$defs/city"}}, "required": ["city"]}
CITY["$defs"] = {"city": {"type": "string", "enum": ["Paris"]}}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": CITY}} for name in ("weather", "population")]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    root = tmp_path_factory.mktemp("llama")
    vk("install", "llama", "--toolchain", "portable", "--no-page", env=BUILD_CACHE | {"VARIANTKIT_HOME": root / "home"})
    folder = localai.bridge_to(root / "backend", "llama", root / "home")
    with localai.started(folder, env={"LLAMA_API_KEY": "for another server", "LLAMA_ARG_HOST": "127.0.0.1"}) as backend:
        yield backend


@pytest.fixture
def backend(running):
    return running.load(engines.model("llama"), ContextSize=8192)


def chat(question):
    return {"UseTokenizerTemplate": True, "Messages": [{"role": "user", "content": question}]}


def text(backend, **fields):
    return backend.call("Predict", **{"Tokens": 12} | fields).message.decode()


@pytest.mark.parametrize("asked", [{"Prompt": FRANCE}, chat("What is the capital of France?")])
def test_an_answer_is_the_same_whole_and_streamed(backend, asked):
    engine = backend.engine()
    whole, pieces = (
        backend.call(method, Tokens=40, IgnoreEOS=True, **asked) for method in ("Predict", "PredictStream")
    )

    assert b"Paris" in whole.message
    assert b"".join(piece.message for piece in pieces) == whole.message
    assert len(pieces) > 2
    assert whole.tokens == pieces[-1].tokens == 40
    assert whole.prompt_tokens == pieces[-1].prompt_tokens >= 5
    assert [delta.content.encode() for delta in whole.chat_deltas] == ([] if "Prompt" in asked else [whole.message])
    assert backend.engine() == engine
    assert len(localai.open_ports(backend)) == 1


def test_a_draft_model_proposes_tokens_and_changes_no_answer(backend):
    plain = text(backend, Prompt=FRANCE)
    backend.load(engines.model("llama"), DraftModel=engines.model("llama").name, Options=["spec_n_max:4"])
    assert text(backend, Prompt=FRANCE) == plain
    wait_for(lambda: "draft acceptance" in backend.log)


def test_the_model_is_described_by_its_chat_template(backend):
    plain = backend.call("ModelMetadata")
    assert (plain.supports_thinking, plain.media_marker) == (False, "<__media__>")
    assert plain.rendered_template.endswith("test<|im_end|>\n<|im_start|>assistant\n")
    template = "{% for each in messages %}{{ each.content }}{% endfor %}{% if enable_thinking %}<think>{% endif %}"
    backend.load(engines.model("llama"), Options=[f"--chat-template:{template}"])
    assert backend.call("ModelMetadata").supports_thinking


def test_sampling_options_reach_the_model(backend):
    greedy = text(backend, Prompt=FRANCE)
    hot = {"Prompt": FRANCE, "Temperature": 2.0}
    assert text(backend, Seed=1, **hot) == text(backend, Seed=1, **hot) != text(backend, Seed=2, **hot)
    for narrowing in ({"TopK": 1}, {"TopP": 0.001}, {"MinP": 1.0}):
        assert text(backend, Seed=1, **hot, **narrowing) == greedy
    for penalty in ("Penalty", "FrequencyPenalty", "PresencePenalty"):
        assert text(backend, Prompt="a a a a a a", **{penalty: 9.0}) != text(backend, Prompt="a a a a a a")
    (paris,) = backend.call("TokenizeString", Prompt=" Paris").tokens
    assert "Paris" not in text(backend, Prompt=FRANCE, LogitBias=json.dumps({paris: -100}))
    assert text(backend, Prompt=FRANCE, StopPrompts=["?", "ris"]) == " Pa"


def test_a_grammar_binds_the_answer_and_replaces_the_tools(backend):
    grammar = {"Grammar": 'root ::= "{\\"café\\": " ("1" | "2") "}"'}
    for asked in ({"Prompt": FRANCE}, chat("Hello") | {"Tools": json.dumps(TOOLS)}):
        assert text(backend, Tokens=30, **asked, **grammar) in ('{"café": 1}', '{"café": 2}')


def test_the_engines_refusals_keep_their_words(backend):
    for method, fields, code, said in [
        ("Predict", {"Prompt": "a", "Grammar": "root ::= ("}, StatusCode.INVALID_ARGUMENT, "grammar"),
        ("PredictStream", {"Prompt": "a " * 9000}, StatusCode.INVALID_ARGUMENT, "context size"),
        ("Predict", chat("What is this?") | {"Images": ["AAAA"]}, None, "image input is not supported"),
        ("Predict", {"Prompt": "a", "Temperature": math.nan}, StatusCode.INVALID_ARGUMENT, "not finite"),
        ("Embedding", {"Embeddings": "a"}, StatusCode.UNIMPLEMENTED, "`embeddings: true`"),
        ("Rerank", {"query": "a", "documents": ["b"]}, StatusCode.UNIMPLEMENTED, "`reranking: true`"),
    ]:
        status, words = failure(backend, method, **fields)
        assert (code in (None, status), said in words) == (True, True), (status, words)


@pytest.mark.parametrize("method", ["Predict", "PredictStream"])
def test_calls_run_side_by_side_and_a_cancelled_one_stops(backend, method):
    pid = backend.engine()[0]
    slow = backend.begin(method, **ENDLESS)
    wait_for(lambda: not localai.is_resting(pid))
    assert "Paris" in text(backend, Prompt=FRANCE)
    assert not slow.done()

    slow.cancel()

    wait_for(lambda: localai.is_resting(pid), seconds=20)  # the rest would take minutes


def test_a_crash_in_mid_stream_is_told_in_words(backend):
    stream = backend.begin("PredictStream", **ENDLESS)
    next(stream)
    os.kill(backend.engine()[0], signal.SIGKILL)
    with pytest.raises(Exception, match="llama was killed, perhaps for lack of memory"):
        list(stream)
    assert "Paris" in text(backend, Prompt=FRANCE)


def test_a_bad_model_fails_the_load_in_words(running, tmp_path):
    with engines.model("llama").open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(5 << 20))
    result = running.try_to_load(tmp_path / "cut.gguf")
    assert not result.success
    assert "corrupted or incomplete" in result.message


@pytest.mark.parametrize("tool", TOOLS)
def test_a_named_tool_is_called_though_the_template_knows_none(backend, tool):
    asked = chat("Tell me of Paris.") | {"Tools": json.dumps(TOOLS), "ToolChoice": json.dumps(tool), "Tokens": 80}
    reply = backend.call("Predict", **asked)
    (call,) = reply.chat_deltas[0].tool_calls
    assert (call.name, json.loads(call.arguments), reply.message) == (tool["function"]["name"], {"city": "Paris"}, b"")
    assert "Allow it more tokens" in failure(backend, "PredictStream", **asked | {"Tokens": 2})[1]


def test_a_tool_is_called_and_its_result_read(running):
    """SmolLM2 borrows a template that knows tools, and has the same markers as its own."""
    template = engines.source_tree("llama") / "models/templates/Qwen-Qwen2.5-7B-Instruct.jinja"
    running.load(engines.model("llama"), Options=[f"--chat-template-file:{template}", "--host:127.0.0.1"])
    assert len(localai.open_ports(running)) == 1
    asked = chat("Call the tool population for the city Paris.") | {"Tools": json.dumps(TOOLS), "Tokens": 60}
    asked["ToolChoice"] = "required"

    whole, pieces = (running.call(method, **asked) for method in ("Predict", "PredictStream"))

    call = whole.chat_deltas[0].tool_calls[0]
    assert (call.name, json.loads(call.arguments), bool(call.id)) == ("population", {"city": "Paris"}, True)
    streamed = [each for piece in pieces for delta in piece.chat_deltas for each in delta.tool_calls]
    assert len(streamed) > 1
    assert "".join(each.arguments for each in streamed if each.index == 0) == call.arguments
    made = [{"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}]
    asked["Messages"] += [
        {"role": "assistant", "tool_calls": json.dumps(made)},
        {"role": "tool", "tool_call_id": call.id, "content": "2102650 people"},
    ]
    assert running.call("Predict", **asked | {"Tokens": 1}).prompt_tokens > whole.prompt_tokens + 25


def test_embeddings_put_like_texts_together(running):
    running.load(engines.model("llama"), Embeddings=True)
    texts = ("The cat sat on the mat.", "A kitten lay on the rug.", "Interest rates rose by 2% in March.")
    cat, kitten, rates = (running.call("Embedding", Embeddings=each).embeddings for each in texts)
    assert (len(cat), round(math.hypot(*cat), 3)) == (576, 1)
    assert math.dist(cat, kitten) < math.dist(cat, rates)

    tokens = running.call("TokenizeString", Prompt=texts[0])
    assert tokens.length == len(tokens.tokens) == 7
    assert math.dist(running.call("Embedding", EmbeddingTokens=tokens.tokens).embeddings, cat) < 0.01
    running.load(engines.model("llama"), Embeddings=True, Options=["pooling:mean"])
    assert math.dist(running.call("Embedding", Embeddings=texts[0]).embeddings, cat) < 0.01
    running.load(engines.model("llama"), Embeddings=True, Options=["pooling:none"])
    assert len(running.call("Embedding", Embeddings=texts[0]).embeddings) == 7 * 576


def test_reranking_puts_the_answer_first(running):
    running.load(engines.model("reranker"), Reranking=True, ContextSize=512)
    asked = {"query": "What is the capital of France?"}
    asked["documents"] = ["Bananas are yellow.", "Paris is the capital of France.", "Berlin is in Germany."]

    ranked = running.call("Rerank", **asked)

    assert (ranked.results[0].index, ranked.results[0].text) == (1, asked["documents"][1])
    scores = [each.relevance_score for each in ranked.results]
    assert (len(scores), scores) == (3, sorted(scores, reverse=True))
    assert ranked.usage.total_tokens > 30
    assert len(running.call("Rerank", top_n=1, **asked).results) == 1
