"""What goes into a report, and what the proof of a GPU accepts."""

import json
import os
from dataclasses import asdict

import pytest
from gpu import make_bundle, prove

from variantkit.install.privacy import PrivateNames
from variantkit.install.report_text import code_block
from variantkit.install.self_test import read_proof
from variantkit.processes import Outcome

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
