"""The warning about CPU code that is far below the host's level."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.gpu_tables import PROJECT, published_parts
from support.hosts import ARM_DOTPROD, HASWELL, SSE42, host

from variantkit.model.install.preferences import Preferences
from variantkit.model.release.part import Part
from variantkit.model.spelling import X86_FLAGS
from variantkit.select import Selector, least_level

VARIANTS = PROJECT.variants
EVERYTHING = sorted(X86_FLAGS)
# What `pack` measures in two packages: the level's name, its flags, and the core's flags.
CONDA_FORGE_WHISPER_1_8_3 = ("sse42", ["pni"], ["pni"])
PYWHISPERCPP_1_5_1_ON_WINDOWS = ("haswell", ["avx", "avx2", "bmi2", "f16c", "fma"], [])


def packed(machine, level, flags, core_flags):
    shared = {"platform": machine.platform, "family": "f" * 32}
    cpu = Part(name=level, kind="cpu", key="1" * 32, requires={"cpu_flags": flags}, **shared)
    return [
        Part(name="core", kind="core", key="0" * 32, uses=[cpu.key], requires={"cpu_flags": core_flags}, **shared),
        cpu,
    ]


def warnings(machine, parts, **request):
    return Selector("whisper", machine, parts, VARIANTS, Preferences(**request)).select().warnings


@pytest.mark.parametrize(
    ("flags", "feature", "level"),
    [(HASWELL, "AVX2", "haswell"), (EVERYTHING, "AVX2", "sapphirerapids"), ([*SSE42, "avx"], "AVX", "sandybridge")],
)
def test_it_names_the_feature_the_better_level_and_the_next_step(flags, feature, level):
    machine = host(flags)
    assert warnings(machine, packed(machine, *CONDA_FORGE_WHISPER_1_8_3)) == (
        (
            f"This whisper has no {feature} code for this CPU, so it is several times slower on the CPU than a build "
            f"for {level}. Build it here with --from source"
        ),
    )


def test_windows_is_not_told_to_compile():
    machine = host(os="windows")
    (warning,) = warnings(machine, packed(machine, *CONDA_FORGE_WHISPER_1_8_3))
    assert ("--from upstream" in warning, "--from source" in warning) == (True, False)


def test_arm_needs_the_dot_product_which_every_mac_build_has():
    pi5, mac = host(ARM_DOTPROD, arch="aarch64"), host(ARM_DOTPROD, os="darwin", arch="aarch64")
    assert "no dot product code" in warnings(pi5, packed(pi5, "armv8.0_1", [], []))[0]
    assert warnings(mac, packed(mac, "apple_m1", [], [])) == ()


@pytest.mark.parametrize(
    ("flags", "package", "wishes"),
    [
        (SSE42, CONDA_FORGE_WHISPER_1_8_3, {}),
        (HASWELL, CONDA_FORGE_WHISPER_1_8_3, {"cpu": "sse42"}),
        (EVERYTHING, PYWHISPERCPP_1_5_1_ON_WINDOWS, {}),
        (HASWELL, ("x64", [], ["avx", "avx2"]), {}),
    ],
    ids=["an old CPU", "asked for", "AVX2 is enough", "the code is in the core"],
)
def test_it_is_silent(flags, package, wishes):
    machine = host(flags)
    assert warnings(machine, packed(machine, *package), **wishes) == ()


RELEASE = published_parts("linux/x86_64")


@given(st.sets(st.sampled_from(HASWELL), max_size=2))
def test_a_release_with_every_level_never_warns(hidden):
    assert warnings(host(sorted(X86_FLAGS - hidden)), RELEASE) == ()


@given(st.permutations([part for part in RELEASE if part.kind == "cpu"]))
def test_the_least_level_is_found_in_any_order(levels):
    assert least_level(levels).name == "x64"
