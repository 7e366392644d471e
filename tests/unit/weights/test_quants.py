"""Which files `hf:OWNER/REPO[:QUANT]` means, and whether they fit a machine."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from variantkit.errors import InputError
from variantkit.model.host import Host
from variantkit.model.recipe.models import HubQuant
from variantkit.weights.quants import files_among, is_projector
from variantkit.weights.room import memory_shortage

GB = 1 << 30
FILES = [
    *("README.md", "imatrix.gguf", "m-BF16.gguf", "m-F16.gguf", "m-Q6_K.gguf", "m-Q6_K_L.gguf", "m.Q8_0.gguf"),
    *("Q4_K_M/m-Q4_K_M-00002-of-00002.gguf", "Q4_K_M/m-Q4_K_M-00001-of-00002.gguf", "mtp-m-Q4_K_M.gguf"),
    *("mmproj-m-F16.gguf", "mmproj-m-Q8_0.gguf"),
]


@pytest.mark.parametrize(
    ("quant", "chosen"),
    [
        ("", ["Q4_K_M/m-Q4_K_M-00001-of-00002.gguf", "mmproj-m-Q8_0.gguf"]),
        (":latest", ["Q4_K_M/m-Q4_K_M-00001-of-00002.gguf", "mmproj-m-Q8_0.gguf"]),
        (":f16", ["m-F16.gguf", "mmproj-m-F16.gguf"]),
        (":Q6_K", ["m-Q6_K.gguf", "mmproj-m-Q8_0.gguf"]),
        (":m.Q8_0.gguf", ["m.Q8_0.gguf", "mmproj-m-Q8_0.gguf"]),
    ],
)
def test_a_quantisation_is_a_whole_word_in_any_case(quant, chosen):
    assert files_among(FILES, HubQuant.parse(f"hf:o/r{quant}")) == chosen


@given(st.lists(st.sampled_from(FILES), unique=True), st.text())
def test_any_listing_gives_a_model_or_says_why_not(files, quant):
    wanted = HubQuant.parse(f"hf:o/r:{quant}") or HubQuant.parse("hf:o/r")
    try:
        model, *projector = files_among(files, wanted)
    except InputError:
        assert wanted.quant or not any(name.startswith("m-") for name in files)
        return
    assert model.startswith(("m-", "m.", "Q4_K_M/m-Q4_K_M-00001"))
    assert all(map(is_projector, projector))
    assert files_among(files[::-1], wanted) == [model, *projector]


@pytest.mark.parametrize(
    ("gigabytes", "gpu", "can_run"), [(7, "auto", None), (9, "auto", True), (9, "none", None), (25, "cuda", False)]
)
def test_a_model_is_held_against_the_card_and_then_the_whole_machine(gigabytes, gpu, can_run):
    cuda = {"driver": "12.8", "devices": [{"name": "RTX", "capability": "8.6", "memory_mib": 8192}]}
    host = Host.model_validate({"os": "linux", "arch": "x86_64", "cpu": {"flags": []}, "cuda": cuda})
    shortage = memory_shortage(gigabytes * GB, 16 * GB, host, gpu)
    assert (shortage and shortage[1]) == can_run
