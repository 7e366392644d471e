"""The self-test computes what the engines compute, and every real CPU level passes it."""

import pytest
from support import faults, graphs
from support.tools import BUILD_CACHE, vk

from variantkit.selftest.operators import self_test


def test_it_has_every_operator_of_whisper(whisper, tmp_path):
    used = graphs.of_whisper(whisper, tmp_path)
    assert used - graphs.of_self_test(whisper, tmp_path) == set()
    assert used == graphs.listed("whisper")


@pytest.mark.builds
def test_it_has_every_operator_of_llama(home, tmp_path):
    vk("install", "llama", "--toolchain", "portable", "--no-page", "--gpu", "none", env=BUILD_CACHE)
    llama = home / "engines/llama/current"
    used = graphs.of_llama(llama, tmp_path)
    assert used - graphs.of_self_test(llama, tmp_path) == set()
    assert used == graphs.listed("llama")


def test_it_has_every_type_of_weights(whisper, tmp_path):
    forms = ("MUL_MAT {} f32 f32", "MUL_MAT_ID {} f32 i32 f32", "GET_ROWS {} i32 f32")
    wanted = {form.format(kind) for form in forms for kind in faults.weight_types()}
    assert "MUL_MAT iq3_s f32 f32" in wanted
    assert wanted - graphs.of_self_test(whisper, tmp_path) == set()


@pytest.mark.parametrize("level", ["x64", "sse42", "sandybridge", "best"])
def test_a_real_level_passes_every_case_with_room_to_spare(whisper_parts, best_level, home, level):
    vk("install", "whisper", "--from", f"oci:{whisper_parts}", "--cpu", best_level if level == "best" else level)
    proof = self_test(home / "engines/whisper/current", "CPU")
    assert (proof.failure, {result.outcome for result in proof.results}) == (None, {"passed"})
    single = [result.error for result in proof.results if not result.operator.startswith("transformer")]
    assert max(single) < 2e-4
