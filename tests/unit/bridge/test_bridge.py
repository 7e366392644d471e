"""The bridge's translations, and the recipe's table that steers them."""

import json
import socket
from contextlib import nullcontext
from dataclasses import fields
from types import SimpleNamespace
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from support.localai import message

from variantkit.bridge.arguments import Table, calls_at_once, model_of, option_words, parsed_options
from variantkit.bridge.completions import as_json_request, generation_request, joined, reply_to
from variantkit.bridge.messages import SERVICE, BadRequestError
from variantkit.bridge.process import Turns
from variantkit.bridge.speech import _write
from variantkit.bridge.web import events
from variantkit.config.project import Project
from variantkit.model.recipe.localai import WORKER_OPTION, LoadField, LocalAI, PredictField
from variantkit.model.release.engine import Engine
from variantkit.plan import Inputs, Planner

PROJECT = Project.load()
RECIPE = PROJECT.recipe("llama")
WRITTEN = RECIPE.localai.model_dump(mode="json", exclude_none=True, exclude={"backend"})
LLAMA = Table(engine="llama", **WRITTEN)
CHAT = {"UseTokenizerTemplate": True, "Messages": [{"role": "user", "content": "Hi"}]}
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("a", "b")]
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["a", "auto", "required"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["function", "name"]), inner),
    max_leaves=4,
)


def body(**given):
    return generation_request(message("Predict", **given), LLAMA.fields)[1]


def test_the_table_and_the_bridge_know_the_same_names():
    for names, method in ((LoadField, "LoadModel"), (PredictField, "Predict")):
        assert set(get_args(names)) <= set(SERVICE.methods_by_name[method].input_type.fields_by_name)
    assert {each.name for each in fields(Table)} ^ set(LocalAI.model_fields) == {"engine", "backend", "worker"}


def test_a_zero_is_passed_on_only_where_localai_means_it(tmp_path):
    sampling = {key: value for key, value in body().items() if key in LLAMA.fields.values()}
    assert sampling == {"seed": 0, "temperature": 0, "min_p": 0}
    assert body(Temperature=1)["top_k"] == 0
    (tmp_path / "{value}").touch()
    arguments = model_of(LLAMA, message("LoadModel", Model="{value}", ModelPath=str(tmp_path))).arguments
    assert arguments[:2] == ("--model", str(tmp_path / "{value}"))
    assert arguments[len(LLAMA.args) :] == ("--gpu-layers", "0")


def test_a_draft_model_is_used_or_refused(tmp_path):
    def arguments(table, *options):
        request = message("LoadModel", Model="m", DraftModel="m", ModelPath=str(tmp_path), Options=options)
        return model_of(table, request).arguments[-4:]

    (tmp_path / "m").touch()
    assert arguments(LLAMA) == ("--model-draft", str(tmp_path / "m"), "--spec-type", "draft-simple")
    assert arguments(LLAMA, "spec_type:eagle3") == ("--model-draft", str(tmp_path / "m"), "--spec-type", "draft-eagle3")
    with pytest.raises(BadRequestError, match="takes no draft_model"):
        arguments(Table("whisper", []))


@pytest.mark.parametrize(
    ("option", "words"),
    [
        (" parallel : 2 ", ["--parallel", "2"]),
        ("context_shift", ["--context-shift"]),
        ("context_shift:OFF", ["--no-context-shift"]),
        ("context_shift:maybe", None),
        ("--lora:/a:b c", ["--lora", "/a:b c"]),
        ("--swa-full", ["--swa-full"]),
        ("spec_type:draft, ngram_mod,draft-mtp", ["--spec-type", "draft-simple,ngram-mod,draft-mtp"]),
        ("", None),
    ],
)
def test_an_option_becomes_arguments(option, words):
    assert option_words(LLAMA, *parsed_options([option])[0]) == words


@given(st.text())
def test_an_options_value_stays_one_word(value):
    assert option_words(LLAMA, *parsed_options([f"pooling:{value}"])[0]) == ["--pooling", value.strip()]


@pytest.mark.parametrize("adapter", [{"LoraAdapter": "a.gguf"}, {"LoraAdapters": ["a.gguf"]}])
def test_a_model_is_not_loaded_without_its_adapter(adapter):
    with pytest.raises(BadRequestError, match="--lora:FILE"):
        model_of(LLAMA, message("LoadModel", Model=__file__, **adapter))
    asked = message("LoadModel", Model=__file__, Options=["--lora:a.gguf"], **adapter)
    assert model_of(LLAMA, asked).arguments[-2:] == ("--lora", "a.gguf")


@pytest.mark.parametrize("media", [{"Audios": ["file://a.wav"]}, {"Audios": ["http://a.invalid"]}, {"Videos": ["AA"]}])
def test_media_that_would_be_fetched_or_dropped_are_refused(media):
    with pytest.raises(BadRequestError):
        body(**media, **CHAT)


@pytest.mark.parametrize(("words", "count"), [("--parallel 4 --parallel 1", 1), ("", 4), ("--parallel inf", 4)])
def test_as_many_calls_are_sent_as_the_worker_runs(words, count):
    assert calls_at_once(words.split()) == count


def test_turns_come_in_order_and_one_who_leaves_early_frees_none():
    turns = Turns(2)
    queue = [turns.join() for _ in range(5)]
    turns.leave(queue[3])
    assert [turn.is_set() for turn in queue] == [True, True, False, True, False]
    turns.leave(queue[1])
    assert (queue[2].is_set(), queue[4].is_set()) == (True, False)


def test_speech_is_private_until_it_is_whole_and_a_failure_leaves_nothing(tmp_path):
    def frames():
        yield "sample_rate", b"8000"
        yield "audio", bytes(2)
        assert [path.stat().st_mode & 0o077 for path in tmp_path.iterdir()] == [0]
        raise BadRequestError

    with pytest.raises(BadRequestError):
        _write(tmp_path / "out.wav", frames())
    assert list(tmp_path.iterdir()) == []


def test_messages_are_used_only_with_the_models_template():
    assert body(Prompt="ready", Messages=CHAT["Messages"])["prompt"] == "ready"
    assert body(Prompt="ready", UseTokenizerTemplate=True)["prompt"] == "ready"
    asked = body(Metadata={"chat_template_kwargs": '{"enable_thinking": false}'}, **CHAT)
    assert (asked["messages"], asked["chat_template_kwargs"]) == (CHAT["Messages"], {"enable_thinking": False})


@pytest.mark.parametrize(
    ("choice", "sent", "tools"),
    [
        ("", "auto", TOOLS),
        ("null", "auto", TOOLS),
        ('"none"', "none", TOOLS),
        ("required", "required", TOOLS),
        ('"b"', "required", TOOLS[1:]),
        (json.dumps(TOOLS[1]), "required", TOOLS[1:]),
    ],
)
def test_a_tool_choice_is_a_word_or_a_tool(choice, sent, tools):
    asked = body(Tools=json.dumps(TOOLS), ToolChoice=choice, **CHAT)
    assert (asked["tool_choice"], asked["tools"]) == (sent, tools)


@given(*[st.text(max_size=4) | JSON.map(json.dumps) | st.just(json.dumps(TOOLS))] * 2)
def test_any_tools_are_passed_on_or_refused_in_words(tools, choice):
    try:
        asked = body(Tools=tools, ToolChoice=choice, **CHAT)
    except BadRequestError:
        return
    if "tools" in asked:
        assert len(as_json_request(asked)["response_format"]["json_schema"]["schema"]["anyOf"]) == len(asked["tools"])


def test_a_streams_pieces_join_into_one_reply():
    deltas = [
        {"role": "assistant", "content": None},
        {"reasoning_content": "Hm"},
        {"content": "é"},
        {"tool_calls": [{"index": 0, "id": "x", "function": {"name": "a", "arguments": "{"}}]},
        {"tool_calls": [{"index": 1, "id": "y", "function": {"name": "b"}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": "}"}}]},
    ]
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    events.append({"choices": [], "usage": {"completion_tokens": 5, "prompt_tokens": 9}})
    calls = [
        {"index": 0, "id": "x", "name": "a", "arguments": "{}"},
        {"index": 1, "id": "y", "name": "b", "arguments": ""},
    ]
    assert reply_to(events[0]) == {}
    assert joined(map(reply_to, events)) == {
        "message": "é".encode(),
        "tokens": 5,
        "prompt_tokens": 9,
        "chat_deltas": [{"content": "é", "reasoning_content": "Hm", "tool_calls": calls}],
    }


def test_waiting_events_come_as_a_batch_and_a_lone_one_is_not_held_back():
    def send(*events):
        for event in events:
            line = f"data: {event}\n\n"
            engine.sendall(f"{len(line):x}\r\n{line}\r\n".encode())

    ours, engine = socket.socketpair()
    with ours, engine:
        ours.settimeout(30)
        engine.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        batches = events(SimpleNamespace(table=LLAMA, connection=lambda: nullcontext(ours)), "chat", {})
        send(*["{}"] * 20)
        assert next(batches) == [{}] * 20
        send('{"a": 1}')
        assert next(batches) == [{"a": 1}]
        send("{}", '{"error": {"code": 400, "message": "too long"}}')
        assert next(batches) == [{}]
        with pytest.raises(BadRequestError, match="llama: too long"):
            next(batches)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"args": ["{modle}"]}, "Did you mean 'model'"),
        ({"flags": {"Context": []}}, "ContextSize"),
        ({"listen": ["--port", "80"]}, "must hold {socket}"),
        ({"worker": "own.cpp"}, "exactly one of program and worker"),
        ({"routes": None}, "a program takes `routes`"),
    ],
)
def test_a_faulty_table_is_refused(change, said):
    with pytest.raises(ValidationError, match=said):
        LocalAI.model_validate(RECIPE.localai.model_dump() | change)


@pytest.mark.parametrize(("later", "kept"), [({"novel": 1}, RECIPE.localai), ({"flags": {"Novel": []}}, None)])
def test_a_later_releases_table_does_not_stop_an_install(later, kept):
    written = Engine.of(RECIPE).model_dump(mode="json")
    assert Engine.model_validate(written | {"localai": written["localai"] | later}).localai == kept


def test_a_worker_changes_only_the_core_and_can_be_left_out():
    def planner(worker, **changes):
        inputs = Inputs(PROJECT.recipe("whisper").model_copy(update=changes), worker=worker)
        return Planner.for_any_machine(inputs, PROJECT.variants, "linux/x86_64")

    plain, old, new = planner(None, localai=None), planner("old"), planner("new")
    assert len({each.core().part.key for each in (plain, old, new)}) == 3
    assert plain.cpu("x64") == old.cpu("x64") == new.cpu("x64")
    assert new.core().has_worker
    assert not planner("new", part_options={"core": {WORKER_OPTION: False}}).core().has_worker
