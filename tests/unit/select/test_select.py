from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.hosts import HASWELL, SSE42, cuda, host, rocm

from variantkit.config.project import Project
from variantkit.errors import InputError, NothingFitsError
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.policy.toolchain import ToolkitOffer
from variantkit.model.release.part import Requirements
from variantkit.model.spelling import X86_FLAGS
from variantkit.plan import Inputs, Planner, published_toolkits
from variantkit.runtimes import rules_for
from variantkit.select import Selector

PROJECT = Project.load()
VARIANTS = PROJECT.variants


def planner(platform="linux/x86_64", engine="llama", **local):
    toolkits = [each for each in published_toolkits(VARIANTS, platform) if each.runtime not in local]
    return Planner(Inputs(PROJECT.recipe(engine)), VARIANTS, platform, [*toolkits, *local.values()])


def cuda_code_fits(code, capability):
    return rules_for("cuda", VARIANTS).runs_on(code, int(capability.replace(".", "")))


def gpu_part(planner, name):
    return planner.chosen_gpus(GpuChoice.parse(name, VARIANTS))[0].part


@cache
def published(platform="linux/x86_64"):
    return [each.part for each in planner(platform).candidates([], GpuChoice())]


def select(machine, gpu="auto", parts=None, engine="llama", **request):
    wanted = Preferences(gpu=GpuChoice.parse(gpu, VARIANTS), **request)
    return Selector(engine, machine, parts or published(machine.platform), VARIANTS, wanted).select()


def from_source(machine, **toolkits):
    return [each.part for each in planner(**toolkits).candidates([machine], GpuChoice())]


@pytest.mark.parametrize("named", [None, "x64", "sse42", "haswell"])
def test_the_baseline_is_the_least_level_whichever_is_named(named):
    assert select(host(HASWELL), cpu=named).baseline.name == "x64"


def needing(name, **needs):
    return [
        part.model_copy(update={"requires": Requirements(**needs)}) if part.name == name else part
        for part in published()
    ]


@pytest.mark.parametrize(
    ("code", "serves", "not_served"),
    [
        ("sm_86", ["8.6", "8.9"], ["8.0", "8.7", "9.0"]),
        ("sm_87", ["8.7"], ["8.6", "8.9"]),
        ("compute_75", ["7.5", "12.1"], ["7.0"]),
        ("sm_120a", ["12.0"], ["12.1"]),
        ("compute_120a", ["12.0"], ["12.1"]),
        ("sm_100f", ["10.0", "10.3"], ["12.0"]),
        ("compute_100f", ["10.3"], ["11.0"]),
    ],
)
def test_which_cuda_code_runs_where(code, serves, not_served):
    assert [card for card in serves + not_served if cuda_code_fits(code, card)] == serves


@pytest.mark.parametrize(
    ("cards", "driver", "part"),
    [
        (["5.2"], "12.0", "cuda12-sm50"),
        (["8.9"], "12.2", "cuda12-sm89"),
        (["10.3"], "13.0", "cuda12-sm100"),
        (["12.1"], "12.9", "cuda12-ptx"),
        (["12.1"], "13.0", "cuda13-ptx"),
        (["8.6", "8.9"], "12.4", "cuda12-sm86"),
        (["6.1", "8.6"], None, "cuda12-all"),
        (["12.1"], "12.8", None),
        (["3.7"], "12.9", None),
    ],
)
def test_cuda_from_a_release(cards, driver, part):
    assert select(host(cuda=cuda(*cards, driver=driver))).to_json()["gpu_parts"] == [part] * bool(part)


@pytest.mark.parametrize(
    ("card", "tried"),
    [
        ("7.5", ["cuda12-sm75 cuda12-runtime"]),
        ("8.6", ["cuda12-sm80 cuda12-runtime"]),
        ("8.7", ["cuda13-sm87 cuda13-runtime"]),
        ("8.9", ["cuda12-sm89 cuda12-runtime"]),
        ("9.0", ["cuda12-sm90 cuda12-runtime", "cuda13-ptx cuda13-runtime"]),
        ("11.0", ["cuda13-sm110 cuda13-runtime"]),
        ("12.0", ["cuda13-ptx cuda13-runtime", "cuda12-ptx cuda12-runtime"]),
    ],
)
def test_each_arm_card_gets_its_own_toolkits_in_order(card, tried):
    names = {part.key: part.name for part in published("linux/aarch64")}
    options = select(host(["asimd"], arch="aarch64", cuda=cuda(card, driver="13.0"))).gpus
    assert [f"{each.part.name} {names[each.part.uses[0]]}" for each in options] == tried


def test_an_orin_before_jetpack_7_gets_the_tegra_build():
    orin = host(["asimd"], arch="aarch64", cuda=cuda("8.7", driver="12.6"))
    assert [each.part.name for each in select(orin).gpus] == ["cuda12-sm87"]


def test_the_part_for_all_cards_is_smaller_and_still_serves_each():
    (every,) = (part.requires.cuda for part in published("linux/x86_64") if part.name == "cuda12-all")
    assert {"sm_86", "sm_89", "sm_100"}.isdisjoint(every)
    for card in ("5.0", "6.0", "7.0", "7.5", "8.6", "8.9", "9.0", "10.0", "12.0"):
        assert select(host(cuda=cuda("6.1", card, driver="12.9"))).to_json()["gpu_parts"][0].startswith("cuda12")


def test_a_part_is_built_by_the_toolkit_that_lists_its_targets():
    arm = planner("linux/aarch64")
    assert [gpu_part(arm, name).name for name in ("sm110", "sm87", "cuda13-ptx", "cuda13-sm90")] == [
        "cuda13-sm110",
        "cuda12-sm87",
        "cuda13-ptx",
        "cuda13-sm90",
    ]
    with pytest.raises(InputError, match="No one toolkit builds all of cuda12-sm87-sm90"):
        gpu_part(arm, "cuda12-sm87-sm90")


def test_a_project_adds_a_generation_of_any_runtime(tmp_path):
    table = '[runtimes.rocm.toolkits.rocm6]\nversion = "6.4"\ntargets."linux/x86_64" = ["gfx906", "gfx1030"]'
    (tmp_path / "variants.toml").write_text(table)
    variants = Project.load(tmp_path).variants
    planned = Planner.for_any_machine(Inputs(PROJECT.recipe("llama")), variants, "linux/x86_64")
    parts = [each.part for each in planned.candidates([], GpuChoice())]

    def tried(gfx, gpu="auto"):
        return [option.part.name for option in select(host(rocm=rocm(gfx)), gpu, parts).gpus]

    assert len({part.name for part in parts}) == len(parts)
    assert (tried("gfx906"), tried("gfx1030")) == (["rocm6-gfx906"], ["rocm-gfx1030", "rocm6-gfx1030"])
    assert (tried("gfx1030", "rocm6"), tried("gfx1030", "rocm10")) == (["rocm6-gfx1030"], ["rocm-gfx1030"])


def test_a_local_toolkit_builds_just_these_cards_or_refuses():
    thirteen = ToolkitOffer(
        "cuda", "cuda", "13.0", ("sm61", "sm75", "sm86", "sm90"), able={"sm75", "sm86", "sm90", "sm110"}
    )
    for cards, parts in (
        (["9.0"], ["cuda13-sm90"]),
        (["7.5", "8.6"], ["cuda13-sm75-sm86"]),
        (["11.0"], ["cuda13-sm110"]),
        (["6.1"], []),
    ):
        machine = host(cuda=cuda(*cards, driver="13.0"))
        assert select(machine, parts=from_source(machine, cuda=thirteen)).to_json()["gpu_parts"] == parts
    with pytest.raises(InputError, match="cannot target sm61"):
        planner(cuda=thirteen).chosen_gpus(GpuChoice.parse("cuda-sm61", VARIANTS))


def test_the_users_own_variables_carry_over_and_no_others():
    env = {"HSA_OVERRIDE_GFX_VERSION": "11.0.0", "HIP_VISIBLE_DEVICES": "1", "LD_PRELOAD": "x"}
    machine = host(rocm={"devices": [{"gfx": "gfx1100", "index": 1}], "env": env})
    assert select(machine).gpus[0].env == {"HSA_OVERRIDE_GFX_VERSION": "11.0.0", "ROCR_VISIBLE_DEVICES": "1"}


@pytest.mark.parametrize(
    ("drivers", "place"), [(["radv", "amdvlk"], "0"), (["amdvlk", "radv"], "1"), (["dozen", "nvk"], "1")]
)
def test_one_card_behind_two_vulkan_drivers_is_used_once_through_the_better(drivers, place):
    machine = host(vulkan={"devices": [{"id": "a", "driver": driver} for driver in drivers]})
    assert select(machine).gpus[0].env == {"GGML_VK_VISIBLE_DEVICES": place}


@pytest.mark.parametrize("wsl", [{"wsl": True}, {"os_version": "5.15.167.4-microsoft-standard-WSL2"}])
@pytest.mark.parametrize("found", [None, {"devices": [{"gfx": "gfx1100", "accessible": False}]}])
def test_under_wsl2_the_advice_is_its_own(wsl, found):
    with pytest.raises(NothingFitsError, match="Under WSL2") as caught:
        select(host(rocm=found, **wsl), "rocm")
    assert "/dev/kfd" not in caught.value.message


def test_a_bad_driver_matters_only_in_its_versions_and_engines():
    def gpu(version, engine):
        return select(
            host(vulkan={"devices": [{"driver": "radv", "driver_version": version}]}), engine=engine
        ).to_json()["gpu"]

    assert [gpu("23.2.1", "llama"), gpu("23.2.1", "whisper"), gpu("25.0.7", "llama"), gpu(None, "llama")] == [
        "none",
        *["vulkan"] * 3,
    ]


@pytest.mark.parametrize(
    ("runtime", "device"),
    [
        ("rocm", {"gfx": "gfx1036"}),
        ("vulkan", {"name": "AMD Ryzen 9 7950X (RADV RAPHAEL_MENDOCINO)", "type": "integrated", "driver": "radv"}),
        ("vulkan", {"driver": "v3dv", "type": "integrated"}),
        ("vulkan", {"driver": "qualcomm", "driver_version": "512.800.0", "type": "integrated"}),
    ],
)
def test_a_gpu_known_to_be_too_small_or_broken_is_used_only_when_named(runtime, device):
    machine = host(**{runtime: {"devices": [device]}})
    unasked = select(machine)
    assert (unasked.gpus, f"--gpu {runtime} uses it" in unasked.warnings[0]) == ((), True)
    assert "https://" in select(machine, runtime).gpus[0].warnings[0]


def test_could_not_tell_is_reported():
    assert "the probe timed out" in select(host(cuda={"error": "the probe timed out"})).warnings[0]


@pytest.mark.parametrize(
    ("needs", "machine", "reason"),
    [
        ({"glibc": "2.38"}, {"libc": {"family": "glibc", "version": "2.9"}}, "needs glibc 2.38"),
        ({"libc": "glibc"}, {"libc": {"family": "musl"}}, "built for glibc"),
        ({"libstdcxx": "3.4.32"}, {"libstdcxx": "3.4.4"}, "needs libstdc.. 3.4.32"),
    ],
)
def test_a_part_that_needs_newer_libraries_is_refused(needs, machine, reason):
    with pytest.raises(NothingFitsError, match=reason):
        select(host(**machine), parts=needing("core", **needs))
    assert select(host(), parts=needing("core", **needs)).core


def test_a_runtime_that_needs_avx_takes_its_modules_with_it():
    with pytest.raises(NothingFitsError, match="rocm-runtime needs avx, which this CPU lacks"):
        select(host(SSE42, rocm=rocm("gfx1030")), "rocm", needing("rocm-runtime", cpu_flags=["avx"]))


def test_a_named_level_must_fit():
    assert select(host(), cpu="sse42").cpus[0].name == "sse42"
    with pytest.raises(NothingFitsError, match="Cannot use zen4: it needs avx512"):
        select(host(), cpu="zen4")


def test_keys_follow_their_inputs():
    base = planner()
    other_compiler = replace(base, compilers="other")
    keys = [
        each.part.key
        for each in (
            base.core(),
            base.cpu("x64"),
            base.cpu("haswell"),
            other_compiler.core(),
            planner(engine="whisper").core(),
        )
    ]
    assert len(set(keys)) == len(keys)
    assert other_compiler.family == base.family != planner(engine="whisper").family
    assert gpu_part(base, "cuda-sm61").uses == gpu_part(planner(engine="whisper"), "cuda-sm90").uses


def test_every_isa_option_is_set_for_every_level():
    counts = {
        platform: len(planner(platform).cpus()) for platform in ("linux/x86_64", "linux/aarch64", "darwin/aarch64")
    }
    assert list(counts.values()) == [14, 9, 3]
    for level in planner().cpus():
        assert level.options.keys() >= VARIANTS.cpu_switches.keys()
    assert [name for name in VARIANTS.cpu_switches if planner().cpu("ivybridge").options[name]] == [
        "GGML_SSE42",
        "GGML_AVX",
        "GGML_F16C",
    ]


FLAGS = st.builds(
    lambda base, extra, lost: sorted({*base, *extra} - lost),
    st.sampled_from([[], SSE42, HASWELL, sorted(X86_FLAGS)]),
    *[st.sets(st.sampled_from(sorted(X86_FLAGS)), max_size=3)] * 2,
)
CARDS = st.lists(st.sampled_from(["3.5", "5.2", "6.1", "7.5", "8.6", "8.9", "9.0", "12.0", "12.1"]), max_size=3)
RADEONS = st.lists(st.sampled_from(["gfx803", "gfx90a", "gfx1030", "gfx1032", "gfx1100", "gfx1103"]), max_size=3)


@given(FLAGS, st.sampled_from(sorted(X86_FLAGS)))
def test_the_level_fits_and_another_feature_never_lowers_it(flags, extra):
    levels = VARIANTS.levels("linux/x86_64")
    chosen, with_more = (select(host(each)).cpus[0] for each in (flags, [*flags, extra]))
    assert set(chosen.requires.cpu_flags) <= set(flags)
    assert levels[with_more.name].rank >= levels[chosen.name].rank


@given(FLAGS, CARDS, RADEONS, st.randoms())
def test_every_part_is_chosen_or_has_a_reason_whatever_the_order(flags, cards, radeons, random):
    machine = host(flags, cuda=cuda(*cards), rocm=rocm(*radeons))
    shuffled = random.sample(published(), len(published()))

    result, again = select(machine).to_json(), select(machine, parts=shuffled).to_json()

    accounted = [result["cpu"], *result["gpu_parts"], *(each["part"] for each in result["rejected"] if each["reason"])]
    assert sorted(accounted) == sorted(part.name for part in published() if part.kind in ("cpu", "gpu"))
    assert [again[key] for key in ("cpu", "gpu_parts", "env")] == [result[key] for key in ("cpu", "gpu_parts", "env")]


@given(CARDS)
def test_no_visible_card_lacks_code(cards):
    for option in select(host(cuda=cuda(*cards))).gpus:
        visible = option.env.get("CUDA_VISIBLE_DEVICES")
        for card in [cards[int(index)] for index in visible.split(",")] if visible else cards:
            assert any(cuda_code_fits(code, card) for code in option.part.requires.cuda)
