"""variantkit's CPU kernels, in real modules, against answers worked out in double precision and against ggml's own."""

import random

import pytest
from support import kernels
from support.kernels import CAUSAL, MASKS, Q4_0, Q8_0, SINGLE_PRECISION, SUPER_FORMATS, Module
from support.tools import BUILD_CACHE, nightly, vk

from variantkit.config.project import Project
from variantkit.host.detect import detect

pytestmark = pytest.mark.long

# Each of these takes another path through the kernels.
RARER_LEVELS = ("ivybridge", "alderlake", "skylakex", "cascadelake")
LEVELS = ["x64", "sse42", "sandybridge", "haswell", "best", *nightly(*RARER_LEVELS)]


@pytest.fixture(scope="module", params=LEVELS)
def module(request, best_level, tmp_path_factory):
    level, home = best_level if request.param == "best" else request.param, tmp_path_factory.mktemp("home")
    variants = Project.load().variants
    if level not in variants.fitting_levels("linux/x86_64", detect().cpu.flags):
        pytest.skip(f"this CPU cannot run {level}")
    env = BUILD_CACHE | {"VARIANTKIT_HOME": home}
    vk("install", "whisper", "--from", "source", "--gpu", "none", "--cpu", level, env=env)
    library = home / "engines/whisper/current/lib"
    return Module(level, library / "include", library, home)


def drawn(count, *choices):
    """Seeded cases, each with one pick from every sequence."""
    pick = random.Random(16).choice
    return [tuple(map(pick, choices)) for _ in range(count)]


THREADS = (1, 2, 3, 7)
ROWS = (1, 7, 63, 64, 65, 131)
COLUMNS = (1, 2, 3, 4, 5, 6, 7, 13, 18, 19, 50, 289)


def test_every_half_is_converted_exactly(module):
    assert {error.ours for error in module.errors([("halves", 2, 1), ("halves", 2, 20)]).values()} == {0}


def test_products_with_16_bit_weights(module):
    cases = drawn(60, ["product"], THREADS, ["f16"], ["f32"], [0], (16, 240, 384, 400, 800), ROWS, COLUMNS)
    cases += drawn(20, ["product"], THREADS, ["f16"], ["f16", "f32"], [0], (1, 3, 387, 1003), ROWS, (19, 50, 289))
    cases += drawn(20, ["product"], THREADS, ["bf16"], ["f32"], [0], (32, 416, 800), ROWS, (19, 50, 289))
    assert module.inexact(cases) == {}


def test_products_with_quantised_weights(module):
    cases = drawn(80, ["product"], THREADS, ("q8_0", "q5_0", "q4_0"), ["f32"], [0], (32, 576, 1088), ROWS, COLUMNS)
    if module.has_avx2:  # below that, ggml repacks nothing
        cases += drawn(
            50, ["product"], THREADS, ("q4_0", "q4_K", "mxfp4"), ["f32"], [1], (256, 1280), (8, 64, 136), COLUMNS
        )
        cases += drawn(60, ["product"], THREADS, SUPER_FORMATS, ["f32"], [0], (256, 1280), ROWS, COLUMNS)
        experts, forms = (
            [f"with experts {count}" for count in (2, -3, 16, -16)],
            ("q8_0 f32 0", "q4_K f32 1", "mxfp4 f32 1", "q6_K f32 0"),
        )
        cases += drawn(30, experts, ["product"], THREADS, forms, [256], (8, 72), (1, 4, 50, 500))
        cases += drawn(12, ("with skips 1", "with skips 3"), experts, ["product"], THREADS, forms, [256], [72], (1, 70))
    assert module.inexact(cases) == {}


def test_attention(module):
    widths, queries, keys = (16, 64, 80), (1, 2, 5, 31, 32, 70), (1, 15, 48, 129, 301)
    cases = drawn(120, ["attention"], THREADS, widths, widths, queries, keys, (1, 2), (1, 3), (1, 2), MASKS, [0])
    cases += drawn(8, ["attention"], THREADS, [64], [64], (1, 5), [4500], [2], (1, 4), [1], MASKS, [0])
    extras = ("with cells 1", "with sinks 1", "with cells 1 with sinks 1")
    cases += drawn(
        50, extras, ["attention"], THREADS, widths, widths, queries, keys, (1, 2), (1, 3), (1, 3), MASKS[1:], [0]
    )
    quantised = [f"with cache {number} {extra}" for number in (Q4_0, Q8_0) for extra in ("", *extras)]
    cases += drawn(40, quantised, ["attention"], THREADS, [64], [96], queries, keys, [2], [2], (1, 2), MASKS[1:], [0])
    assert module.inexact(cases) == {}


def test_gelu(module):
    assert module.inexact(drawn(12, ["scale x 1", "scale x 4", "scale x 12"], ["gelu"], THREADS, (16, 4096))) == {}


def test_no_float_makes_a_kernel_less_right_than_ggml(module):
    assert module.less_right_than_ggml(kernels.over_all_floats(module)) == {}


def test_what_a_masked_cell_holds_reaches_no_result(module):
    changes = [
        f"{how} {cache} {value}"
        for how in ("litter", "plant")  # the planted cell is masked for some queries only, as another request's is
        for cache in ("keys", "values")
        for value in ("nan", "inf", "-inf")
    ]
    shapes = [("attention", 2, 32, 32, count, 200, 1, 3, 1, mask, 0) for count in (1, 5, 40) for mask in MASKS[1:]]
    assert module.inexact([(change, *shape) for change in changes for shape in shapes]) == {}


def test_products_are_as_precise_for_activations_of_any_size(module):
    sizes = [f"scale weights 0x1p-12 scale batch 0x1p{power}" for power in range(-108, 128, 5)]
    assert module.inexact([(size, *shape) for size in sizes for shape in kernels.products(module)], bound=0.01) == {}


@pytest.mark.parametrize(
    "case", ["product f16 f32 0 800 131 289", "product q8_0 f32 0 1088 131 289", "attention 64 64 5 4500 2 4 1 1 0"]
)
def test_the_number_of_threads_changes_no_result(module, case):
    kind, *shape = case.split()
    assert len(set(module.checksums([(kind, threads, *shape) for threads in THREADS]))) == 1


def test_what_the_kernels_cannot_do_is_left_to_ggml(module):
    soft_capped = ("attention", 2, 64, 64, 40, 100, 2, 1, 1, CAUSAL, 2)
    odd_width = ("attention", 2, 18, 18, 5, 100, 2, 1, 1, CAUSAL, 0)
    errors = module.errors([soft_capped, odd_width, ("product", 2, "f16", "f32", 0, 387, 7, 2), ("gelu", 2, 1001)])
    assert all(SINGLE_PRECISION < error.ours < 0.02 for error in errors.values()), errors
