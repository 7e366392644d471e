"""Models by name, from a loopback hub."""

from pathlib import Path

import pytest
from support import engines
from support.hub import TOKEN
from support.registry import free_port
from support.tools import run, vk, vk_json

from variantkit import api
from variantkit.model.recipe.models import ListedModel


def test_the_command_that_install_prints_works_when_pasted(whisper_parts, whisper_hub, tmp_path):
    home = tmp_path / "it's a home"
    summary = vk("install", "whisper", "--from", f"oci:{whisper_parts}", env={"VARIANTKIT_HOME": home}).stdout
    assert "whisper-cli, whisper-server" in summary
    assert whisper_hub.requests == []

    other_shell = {"VARIANTKIT_HOME": None, "PATH": "/usr/bin:/bin"}
    done = run("sh", "-c", summary.split("Run it:\n")[1], env=other_shell, cwd=tmp_path)

    assert engines.JFK in done.stdout
    assert "Downloading ggml-small.bin" in done.stderr
    whisper_hub.requests.clear()
    (tested,) = vk_json("verify", "whisper", "--model", "small", env={"VARIANTKIT_HOME": home})["tests"][1:]
    assert tested["buffers"] == ["CPU"]
    assert whisper_hub.requests == []


def test_names_come_from_the_index_or_else_from_the_recipe(release, hub):
    hub.files["me/own/weightless.bin"] = engines.weightless_model()
    hub.files["ggerganov/whisper.cpp/ggml-tiny.bin"] = b"tiny"
    release.publish(models=(ListedModel(name="own", files=("hf:me/own/weightless.bin",)),))

    assert "the model ran" in api.install("whisper", source=release.ref, models=["own"]).notes[-1]
    assert [(each["name"], each["pulled"]) for each in vk_json("pull", "whisper")] == [("own", True)]

    release.publish(revision=2, models=None, model_flags=None, model_flags_by_program=None, samples=None)
    api.upgrade("whisper")
    assert api.pull("whisper", "tiny")[0].read_bytes() == b"tiny"


@pytest.mark.usefixtures("installed")
def test_run_passes_a_model_as_each_program_takes_it(hub, tmp_path):
    hub.files["ggerganov/whisper.cpp/ggml-tiny.bin"] = b"tiny"
    (tmp_path / "own.bin").touch()

    def started(*words):
        program, *arguments = vk("run", *words, env={"VARIANTKIT_RUNNER": "echo"}, cwd=tmp_path).stdout.split()
        return " ".join(Path(word).name for word in (program, *arguments))

    with_tiny = "whisper-cli -m ggml-tiny.bin --language auto"
    assert started("whisper", "--model", "tiny", "--", "--model", "x") == f"{with_tiny} --model x"
    assert started("--model=tiny", "--offline", "whisper-quantize", "--", "out") == "whisper-quantize ggml-tiny.bin out"
    assert started("whisper", "--model", "own.bin", "-f", "a") == "whisper-cli --language auto --model own.bin -f a"
    assert started("whisper", "--", "-m", "own.bin", "-f", "a") == "whisper-cli -m own.bin -f a"
    assert started("whisper", "--help") == "whisper-cli --help"
    assert hub.downloads == ["ggml-tiny.bin"]
    assert "Did you mean 'whisper-server'?" in vk("run", "whisper-sever", status=2).stderr
    assert "variantkit install llama" in vk("run", "llama-cli", status=2).stderr


def test_one_name_pulls_two_files_for_an_engine_that_is_not_installed(hub, home):
    names = ["qwen-talker-0.6b-base-Q8_0.gguf", "qwen-tokenizer-12hz-Q8_0.gguf"]
    hub.files |= {f"Serveurperso/Qwen3-TTS-GGUF/{name}": name.encode() for name in names}

    paths = vk("pull", "qwentts", "0.6b-base").stdout.splitlines()

    assert [Path(path).read_text() for path in paths] == names
    assert not home.exists()


def test_a_split_model_is_pulled_whole_and_outlives_a_later_commit(hub):
    shards = [f"q4/big-0000{number}-of-00002.gguf" for number in (1, 2)]
    hub.files |= {f"me/big/{name}": name.encode() for name in (*shards, "other.gguf")}

    (first,) = api.pull("llama", f"hf:me/big/{shards[1]}")

    assert [f"q4/{path.name}" for path in sorted(first.parent.iterdir())] == shards
    assert first.read_text() == shards[0]
    hub.commit = "b" * 40
    api.pull("llama", "hf:me/big/other.gguf")
    assert api.pull("llama", f"hf:me/big/{shards[0]}", offline=True) == (first,)
    assert api.pull("llama", f"hf:me/big@{'a' * 40}/{shards[0]}", offline=True) == (first,)
    with pytest.raises(api.VariantkitError, match="--offline fetches nothing"):
        api.pull("llama", f"hf:me/big@{'b' * 40}/{shards[0]}", offline=True)


@pytest.mark.parametrize(
    ("model", "env", "status", "said"),
    [
        ("hf:me/open/modle.gguf", {}, 2, "no file modle.gguf. Did you mean 'model.gguf'?"),
        ("hf:me/absent/model.gguf", {}, 2, "no repository me/absent"),
        ("hf:me/open@next/model.gguf", {}, 2, "no revision next"),
        ("hf:me/open/model.gguf", {"HF_TOKEN": "hf_a\u2026"}, 2, "a character that no token has"),
        ("hf:me/open/model.gguf", {"HF_ENDPOINT": "mirror"}, 2, "HF_ENDPOINT is not an address"),
        ("hf:me/gated/model.gguf", {}, 2, "HF_TOKEN"),
        ("hf:me/open/model.gguf", {"HF_HUB_OFFLINE": "1"}, 1, "HF_HUB_OFFLINE fetches nothing"),
        ("hf:me/open/model.gguf", {"HF_ENDPOINT": "closed"}, 1, "Check the network"),
    ],
)
def test_a_model_that_cannot_be_had_is_explained(hub, monkeypatch, capfd, model, env, status, said):
    hub.files |= {"me/open/model.gguf": b"open", "me/gated/model.gguf": b"gated"}
    hub.gated.add("me/gated")
    for name, value in env.items():
        monkeypatch.setenv(name, value.replace("closed", f"http://127.0.0.1:{free_port()}"))

    with pytest.raises(api.VariantkitError) as raised:
        api.pull("llama", model)

    assert said in f"{raised.value.message} {raised.value.hint}"
    assert raised.value.exit_status == status
    assert hub.downloads == []
    assert capfd.readouterr() == ("", "")


def test_a_token_opens_a_gated_model(hub, monkeypatch):
    hub.files["me/gated/model.gguf"] = b"gated"
    hub.gated.add("me/gated")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert api.pull("llama", "hf:me/gated/model.gguf")[0].read_bytes() == b"gated"
