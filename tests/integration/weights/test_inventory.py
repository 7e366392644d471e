"""Models by repository, and the disk that they and everything else take."""

from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from support.tools import snapshot, vk, vk_json

from variantkit import api

NAMES = ("m-Q8_0.gguf", "Q4_K_M/m-Q4_K_M-00001-of-00002.gguf", "Q4_K_M/m-Q4_K_M-00002-of-00002.gguf", "mmproj-F16.gguf")


@pytest.fixture
def seeing(hub):
    hub.files |= {f"me/seeing-GGUF/{name}": name.encode() * 100 for name in NAMES}
    return hub


def test_a_repository_gives_its_usual_quantisation_whole_with_its_projector(seeing):
    model, projector = api.pull("llama", "hf:me/seeing-GGUF")

    assert (model.name, projector.name) == ("m-Q4_K_M-00001-of-00002.gguf", "mmproj-F16.gguf")
    assert len(list(model.parent.iterdir())) == 2
    assert api.pull("llama", "hf:me/seeing-GGUF:q8_0")[0].name == "m-Q8_0.gguf"
    seeing.requests.clear()
    assert api.pull("llama", "hf:me/seeing-GGUF") == (model, projector)
    assert seeing.requests == []
    assert "Choose from: Q4_K_M, Q8_0." in vk("pull", "llama", "hf:me/seeing-GGUF:Q2_K", status=2).stderr


def test_only_a_model_that_variantkit_pulled_is_removed(seeing):
    seeing.files["me/theirs/a.gguf"] = b"theirs"
    theirs = Path(hf_hub_download("me/theirs", "a.gguf", endpoint=seeing.url, cache_dir=seeing.cache / "hub"))
    api.pull("llama", "hf:me/theirs/a.gguf")
    (split, projector), (whole, _) = (api.pull("llama", f"hf:me/seeing-GGUF{quant}") for quant in ("", ":Q8_0"))

    listed = {each["model"].rpartition("/")[2]: each for each in vk_json("models")}
    assert listed[split.name]["bytes"] == 2 * split.stat().st_size
    assert [name for name, each in listed.items() if not each["pulled_by_variantkit"]] == ["a.gguf"]
    assert vk_json("list")["disk"]["models"] == sum(each["bytes"] for each in listed.values())

    assert "leaves it alone" in vk("models", "--remove", "hf:me/theirs/a.gguf", status=2).stderr
    assert vk_json("models", "--remove", "hf:me/seeing-GGUF:Q4_K_M")["bytes"] == listed[split.name]["bytes"]
    assert [path.exists() for path in (split, projector, whole)] == [False, True, True]
    vk("models", "--remove", "hf:me/seeing-GGUF:Q8_0")
    assert [each["path"] for each in vk_json("models")] == [str(theirs)]
    assert theirs.read_bytes() == b"theirs"


def test_a_model_that_will_not_fit_the_disk_is_not_started(seeing, monkeypatch):
    monkeypatch.setattr("variantkit.weights.room.free_bytes", lambda _root: 1000)
    with pytest.raises(api.VariantkitError, match="will not fit the disk"):
        api.pull("llama", "hf:me/seeing-GGUF")
    assert seeing.downloads == []


def test_a_dry_run_of_gc_changes_nothing_and_foretells_the_real_one(release, tmp_path):
    for revision in (1, 2, 3):
        release.publish(revision=revision)
        vk("install", "whisper", "--from", release.ref)
    before, used = snapshot(tmp_path), vk_json("list")["disk"]

    foretold = vk_json("gc", "--cache", "--dry-run")

    assert snapshot(tmp_path) == before
    freed = vk_json("gc", "--cache")
    assert (foretold["bytes"], foretold["installs"]) == (freed["bytes"], freed["installs"])
    assert 0 < freed["bytes"] < used["installs"] + used["cache"]
