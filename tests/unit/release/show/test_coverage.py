"""Which CPUs and GPUs `show` says that some parts serve."""

import pytest
from support.shown import cpus, cubins, gpu, vendor
from support.small_releases import PROJECT, part_named

from variantkit.model.base import key_of
from variantkit.release.ci.matrix_table import release_parts
from variantkit.release.show.coverage import coverage


def served(parts, kind):
    return {row.device: row for row in coverage("whisper", parts, PROJECT.variants) if row.kind == kind}


def test_a_level_with_no_part_falls_back_to_the_best_that_it_can_run():
    rows = served(cpus("sse42", "haswell", "zen4"), "cpu")
    assert list(rows) == list(PROJECT.variants.levels("linux/x86_64"))
    chosen = {level: (rows[level].part, rows[level].is_fallback) for level in ("haswell", "piledriver", "cooperlake")}
    assert chosen == {"haswell": ("haswell", False), "piledriver": ("sse42", True), "cooperlake": ("haswell", True)}
    assert rows["x64"].part is None
    assert "sse4_2" in rows["x64"].note


def test_a_packed_build_may_need_flags_that_no_level_lists():
    rows = served([part_named("core", requires={"cpu_flags": ["avx2", "movbe"]}), part_named("haswell")], "cpu")
    assert (rows["zen4"].part, rows["zen4"].note) == ("haswell", "if the CPU also has movbe")
    assert rows["sandybridge"].part is None


def test_a_level_from_a_later_table_gets_a_row_and_takes_no_others_place():
    flags = [*PROJECT.variants.level_flags("linux/x86_64", "zen4"), "avx512_fp16"]
    later = part_named("zen9", module="libggml-cpu-zen9.so", requires={"cpu_flags": flags})
    rows = served([*cpus("x64", "zen4"), later], "cpu")
    assert (rows["zen4"].part, rows["zen9"].part) == ("zen4", "zen9")


@pytest.mark.parametrize(
    ("card", "part", "note"),
    [
        ("sm86", "cuda12-sm86", ""),
        ("sm89", "cuda12-sm86", "runs sm_86 code"),
        ("sm120", "cuda12-compute90", "runs compute_90 PTX, which a driver for CUDA 12.9 compiles at first use"),
        ("sm80", None, "no part has code for it"),
        ("sm52", "cuda12-sm52", ""),
    ],
)
def test_cuda_cards(card, part, note):
    row = served([*cpus("x64"), cubins("sm_86"), cubins("compute_90"), cubins("sm_52")], "cuda")[card]
    assert (row.part, row.note, row.is_fallback) == (part, note, note.startswith("runs"))


@pytest.mark.parametrize(
    ("gfx", "part", "words"),
    [
        ("gfx1030", "rocm-gfx1030", "needs a CPU with avx"),
        ("gfx1032", "rocm-gfx1030", "HSA_OVERRIDE_GFX_VERSION=10.3.0"),
        ("gfx1036", "rocm-gfx1030", "only with --gpu rocm"),
        ("gfx1103", None, "hangs are reported"),
        ("gfx1201", "rocm-gfx12-generic", "runs gfx12-generic code"),
        ("gfx906", None, "no part has code for it"),
    ],
)
def test_amd_gpus(gfx, part, words):
    codes = ("gfx1030", "gfx1102", "gfx12-generic")
    modules = [gpu(f"rocm-{code}", "rocm", uses=["rocm-runtime"], rocm=[code]) for code in codes]
    row = served([*cpus("x64"), *modules, vendor("rocm-runtime", cpu_flags=["avx"])], "rocm")[gfx]
    assert row.part == part
    assert words in row.note


def test_a_module_without_its_vendor_part_serves_nothing():
    row = served([*cpus("x64"), gpu("rocm-gfx1030", "rocm", uses=["absent"], rocm=["gfx1030"])], "rocm")["gfx1030"]
    assert row.part is None
    assert "lacks the runtime part" in row.note


def test_programs_that_link_their_gpu_part_serve_no_host_without_it():
    module = cubins("sm_86")
    parts = [part_named("core", uses=[key_of(module.name)]), part_named("sandybridge"), module]
    assert {row.part for row in served(parts, "cpu").values()} == {None}
    assert "cannot start without" in served(parts, "cpu")["zen4"].note
    assert "avx" in served(parts, "cuda")["sm86"].note


def test_what_only_a_later_variantkit_can_judge_is_not_served():
    parts = [*cpus("x64"), gpu("npu", "npu"), gpu("vulkan", "vulkan", shader_model="9")]
    for kind in ("npu", "vulkan"):
        (row,) = served(parts, kind).values()
        assert row.part is None
        assert "upgrade" in row.note


def test_the_whole_matrix_serves_every_level_and_listed_target():
    parts = [each.part for each in release_parts(PROJECT, "llama", "portable")]
    rows = {(row.platform, row.device): row for row in coverage("llama", parts, PROJECT.variants)}
    for part in parts:
        for device in [part.name] if part.kind == "cpu" else set(part.targets) - {"ptx", "all"}:
            assert rows[part.platform, device].part, part.label
            assert not rows[part.platform, device].is_fallback, part.label
    assert {row.kind for row in rows.values() if row.platform == "darwin/aarch64"} == {"cpu", "metal"}
