"""What goes into a report, and what the proof of a GPU accepts."""

import json
import os
import re
from dataclasses import asdict

import pytest
from gpu import make_bundle, prove
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from variantkit.manage.report import PrivateNames, Report
from variantkit.manage.report_text import code_block, markdown
from variantkit.selftest.operators import read_proof
from variantkit.system.processes import Outcome

SAID = " And so, my fellow Americans: ask not what your country can do for you, ask what you can do for your country."
WEIGHTS = "whisper_model_load:      Vulkan0 total size =    29.30 MB\n"
STARTED = "whisper_backend_init_gpu: using Vulkan0 backend\n"
GAVE_UP = "whisper_backend_init_gpu: failed to initialize Vulkan0 backend\n"


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("cannot open /Users/Ada King/models/a.bin: gone", "cannot open <dir>/a.bin: gone"),
        ("files in /Users/Ada King.", "files in <dir>."),
        ("'/srv/secret/lib/libggml.so' failed", "'<dir>/libggml.so' failed"),
        ("pass --device /dev/dri", "pass --device /dev/dri"),
        ("ada@box7 made ada_voice.gguf", "<name>@<name> made <name>_voice.gguf"),
        ("Canada has lib/a.so for linux/x86_64 at 3 MB/s", "Canada has lib/a.so for linux/x86_64 at 3 MB/s"),
    ],
)
def test_private_names_are_removed(text, shared):
    private = PrivateNames(frozenset({"/", "/Users/Ada King"}), frozenset({"", "ada", "box7"}))
    assert private.removed_from(text) == shared


def test_a_models_output_cannot_end_its_code_block():
    assert code_block("a\n```\nb") == "````\na\n```\nb\n````"


MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>|&#!~@$:\n a1", "**", "![a](b)", "<b>", "&amp;", "www.", "http://a.b", ":tada:", "```\n"]


def report_saying(text):
    device = {"runtime": "cuda", "name": text, "kind": "discrete", "memory_mib": 1, "driver": text}
    return Report(
        **dict.fromkeys(("variantkit", "date", "engine", "release", "digest", "system", "cpu", "gpu"), "a"),
        passed=False,
        failure=text,
        processor=text,
        devices=[device],
        parts=[{"name": "core", "key": "0", "toolchain": text, "compilers": [text]}],
        tested={"GPU0": text},
        operators=[{"device": "GPU0", "operator": text, "outcome": "passed", "error": 0}],
        inference={"models": [text], "weights_in": [text], "seconds": 1, "output": text, "failure": text},
    )


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).map(str.strip).filter(bool))
def test_outside_text_reads_the_same_once_rendered(text):
    tokens, usual = (MARKDOWN.parse(markdown(report_saying(each))) for each in (text, "WORDS"))

    assert [token.type for token in tokens] == [token.type for token in usual]
    for token, expected in ((one, other) for one, other in zip(tokens, usual, strict=True) if one.type == "inline"):
        shown, wanted = ("".join(child.content for child in each.children) for each in (token, expected))
        assert shown == wanted.replace("WORDS", " ".join(text.split()))
        # GitHub makes these into links, calls and pictures anywhere but in code.
        prose = "".join(child.content for child in token.children if child.type == "text")
        assert not re.search(r"[@#$]|www\.|://|:tada:", prose)


def test_a_result_that_is_no_number_is_wrong_and_stays_valid_json():
    proof = read_proof(Outcome(1, "device\tGPU0\tCard\nstart\trope\nerror\tnan\ndone\n", ""), "GPU")
    written = json.loads(json.dumps(asdict(proof), allow_nan=False))
    assert written["results"] == [{"device": "GPU0", "operator": "rope", "outcome": "wrong", "error": None}]


@pytest.mark.parametrize(
    ("transcript", "log", "faults"),
    [
        (SAID, WEIGHTS + STARTED, []),
        (" [music]", WEIGHTS + STARTED, ["the transcript is not what was said"]),
        (SAID, WEIGHTS.replace("Vulkan0", "CPU") + STARTED, ["the weights were not on the GPU"]),
        (SAID, WEIGHTS, ["whisper did not compute on the GPU"]),
        (SAID, WEIGHTS + STARTED + GAVE_UP, ["whisper did not compute on the GPU"]),
    ],
)
def test_only_a_right_transcript_from_the_gpu_is_a_proof(transcript, log, faults):
    assert prove.transcription_faults(transcript, log, ["Vulkan0"]) == faults


def test_a_bundle_that_reaches_the_limit_is_not_written(tmp_path):
    (tmp_path / "top").mkdir()
    (tmp_path / "top/model").write_bytes(os.urandom(5000))
    size = make_bundle.write_archive(tmp_path / "top", tmp_path / "fits/bundle")
    assert size == (tmp_path / "fits/bundle").stat().st_size

    with pytest.raises(SystemExit, match="must be under"):
        make_bundle.write_archive(tmp_path / "top", tmp_path / "refused/bundle", limit=size)
    assert list((tmp_path / "refused").iterdir()) == []
