"""`verify --report`."""

import json
import platform
from importlib.metadata import version

import pytest
from support import engines, releases
from support.tools import run, vk, vk_json

pytestmark = pytest.mark.long


@pytest.fixture
def qwentts(standin, tmp_path):
    """Installs the stand-in engine from source, and returns the arguments and environment that verify it."""
    vk("install", "qwentts", *standin[0], "--toolchain", "host", "--gpu", "none", env=standin[1])
    model = tmp_path / "private folder/talker.gguf"
    model.parent.mkdir()
    model.touch()
    return ["verify", "qwentts", "--report", "--model", model, "--model", model], standin[1]


@pytest.fixture
def card(release, tmp_path):
    """Installs whisper for a stand-in GPU, and returns the environment of its machine."""
    code = releases.embedding(".nv_fatbin", releases.cuda_fatbin(tmp_path, "sm_75"))
    module = releases.device_module(tmp_path / "libggml-cuda.so", "CUDA", code)
    release.put("cuda12-sm75", "gpu", {"lib/libggml-cuda.so": module}, runtime="cuda", generation=12)
    env = releases.cuda_driver(tmp_path / "driver") | {"STANDIN_CARDS": "75"}
    vk("install", "whisper", "--from", release.ref, "--gpu", "cuda", env=env)
    return env


def test_markdown_and_json_give_the_same_evidence(qwentts, best_level):
    arguments, env = qwentts
    text, facts = vk(*arguments, env=env).stdout, vk_json(*arguments, env=env)

    total = sum(b"Hello there.")
    compiler = run("c++", "--version").stdout.splitlines()[0]
    assert (facts["passed"], facts["variantkit"], facts["cpu"]) == (True, version("variantkit"), best_level)
    assert facts["inference"]["output"].startswith(f"sum {total},")
    assert [part["compilers"] for part in facts["parts"]] == [[compiler]] * len(facts["parts"])
    passed = [result for result in facts["operators"] if result["outcome"] == "passed"]
    assert len(passed) == vk_json("verify", "qwentts", env=env)["tests"][0]["operators"] > 0
    for result in passed:
        assert f"| {result['operator']} | {result['error']:.1e} |" in text
    for fact in ("**Passed**", f"| CPU level | {best_level} |", compiler, f"\nsum {total},", "talker.gguf (sha256:"):
        assert fact in text


def test_a_damaged_install_is_reported_without_naming_the_user(qwentts, home, tmp_path):
    arguments, env = qwentts
    (home / "engines/qwentts/current/lib/qwen-tts").unlink()

    for form in ([], ["--json"]):
        done = vk(*arguments, *form, env=env, status=4)
        assert str(home) in done.stderr
        assert "missing or changed files" in done.stdout
        assert tmp_path.name not in done.stdout
        assert platform.node() not in done.stdout.split()


def test_it_shows_that_the_gpu_did_the_work(card, tmp_path):
    text = vk("verify", "whisper", "--report", "--model", engines.model("whisper"), env=card).stdout

    (device,) = vk_json("detect", env=card)["cuda"]["devices"]
    assert f"| Device (cuda) | {device['name']}: discrete" in text
    assert "| Weights in | CUDA0 (Stand-in GPU) |" in text
    for private in (device["id"], tmp_path.name, str(engines.model("whisper").parent)):
        assert private not in text


def test_a_gpu_that_fails_is_reported_with_the_operator(card):
    wrong = card | {"STANDIN_CUDA": "wrong"}
    assert "**Failed.**" in vk("verify", "whisper", "--report", env=wrong, status=3).stdout

    for fault, failing in (("wrong", ("rms_norm", "wrong")), ("abort", ("mul_mat_vec f16", "unfinished"))):
        done = vk("verify", "whisper", "--report", "--json", env=card | {"STANDIN_CUDA": fault}, status=3)
        facts = json.loads(done.stdout)
        on_gpu = [(each["operator"], each["outcome"]) for each in facts["operators"] if each["device"] == "CUDA0"]
        assert (facts["passed"], [each for each in on_gpu if each[1] != "passed"]) == (False, [failing])
