"""Selection for Windows hosts, where registries have only Vulkan and upstream has the other runtimes."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.gpu_tables import PROJECT, published_parts
from support.hosts import HASWELL, SSE42, cuda, host, profile, rocm

from variantkit.config.reader import read_json
from variantkit.doctor.checkup import host_checks
from variantkit.errors import InputError, NothingFitsError
from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.release.part import Requirements
from variantkit.model.spelling import X86_FLAGS
from variantkit.model.verdict import Cause, Refusal
from variantkit.select import Selector
from variantkit.select.table import runtime_tables

VARIANTS = PROJECT.variants
LINUX = published_parts("linux/x86_64")
REGISTRY = published_parts("windows/x86_64")
# A part that records no launch settings gets those of its platform.
UPSTREAM = [
    *REGISTRY,
    *(
        part.model_copy(update={"platform": "windows/x86_64", "launch": None})
        for part in LINUX
        if part.runtime in ("cuda", "rocm", "sycl")
    ),
]
ELSEWHERE = dict.fromkeys(("cuda", "rocm", "sycl"), "--from upstream")
LINUX_WORDS = r"/dev/|--device|--gpus|render|container|amdgpu|HSA_|ROCR_|WSL|Mesa|--from source"
GEFORCE = {"devices": [{"name": "GeForce", "driver": "nvidia"}]}


def windows(flags=HASWELL, **fields):
    return host(flags, os="windows", **fields)


def select(machine, gpu="auto", parts=REGISTRY, **more):
    request = Preferences(gpu=GpuChoice.parse(gpu, VARIANTS))
    return Selector("llama", machine, parts, VARIANTS, request, **more).select()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("system", "arch"), [("Windows", "AMD64"), ("win32", "x64"), ("Windows_NT", "x86_64")])
def test_a_host_file_is_read_as_windows_saves_it(tmp_path, encoding, system, arch):
    text = json.dumps(profile(os=system, arch=arch, msvc_runtime=0), indent=2)
    (tmp_path / "host.json").write_text(f"{text}\n", encoding, newline="\r\n")
    assert read_json(tmp_path / "host.json", Host) == windows(msvc_runtime="0")


def test_windows_on_arm_is_served_only_under_emulation(tmp_path):
    (tmp_path / "host.json").write_text(json.dumps(profile(os="Windows", arch="ARM64")))
    with pytest.raises(InputError, match="with an x86-64 Python"):
        read_json(tmp_path / "host.json", Host)
    assert "under emulation" in select(windows(SSE42, emulated=True)).warnings[0]


@pytest.mark.parametrize(("found", "said"), [("0", "none"), ("14.28.29334", "14.28.29334"), ("14.9", "14.9")])
def test_a_missing_or_old_visual_cpp_runtime_is_refused_with_the_next_step(found, said):
    needs = {"requires": Requirements(msvc_runtime="14.44")}
    parts = [part.model_copy(update=needs) if part.kind == "core" else part for part in REGISTRY]
    with pytest.raises(NothingFitsError, match=rf"runtime 14\.44, and this host has {said}\. .*vc_redist") as caught:
        select(windows(msvc_runtime=found), parts=parts)
    assert "--from source" not in caught.value.hint
    for enough in (None, "14.44.35211", "14.50"):
        assert select(windows(msvc_runtime=enough), parts=parts).core
    assert select(windows(msvc_runtime=found)).core


def test_a_gpu_with_no_part_is_sent_to_the_source_that_has_one():
    machine = windows(cuda=cuda("8.6"), vulkan=GEFORCE)
    chosen = select(machine, elsewhere=ELSEWHERE)
    assert chosen.gpus[0].part.name == "vulkan"
    assert chosen.warnings == ("Not using CUDA: there is no part for it. For a CUDA build, use --from upstream",)
    assert select(machine).warnings == ("Not using CUDA: there is no part for it",)
    with pytest.raises(NothingFitsError, match="no cuda part of llama for windows/x86_64") as caught:
        select(machine, "cuda", elsewhere=ELSEWHERE)
    assert caught.value.hint == "For a CUDA build, use --from upstream."


@pytest.mark.parametrize(
    "gpus",
    [
        {"sycl": {"devices": [{}]}, "vulkan": {"devices": [{}]}},
        {"rocm": rocm("gfx1103"), "vulkan": GEFORCE},
        {"rocm": rocm("gfx1036")},
        {"cuda": {"devices": []}},
    ],
    ids=["Vulkan is preferred", "another GPU is better", "too small", "no device"],
)
def test_nothing_is_said_of_a_runtime_that_would_not_be_used(gpus):
    assert select(windows(**gpus), elsewhere=ELSEWHERE).warnings == ()


def test_a_driver_that_could_not_be_probed_is_named_as_the_obstacle():
    (warning,) = select(windows(cuda={"error": "the probe timed out"}), elsewhere=ELSEWHERE).warnings
    assert warning == "Not using CUDA: CUDA could not be probed: the probe timed out"


@pytest.mark.parametrize(
    ("gpus", "unavailable", "is_offered"),
    [
        ({"rocm": rocm("gfx906")}, {}, True),
        ({"cuda": cuda("8.6")}, {"cuda": Refusal(Cause.TOOLCHAIN, "there is no nvcc")}, True),
        ({"cuda": cuda("8.6", driver="11.4")}, {}, False),
        ({"rocm": {"devices": [{"gfx": "gfx1100", "accessible": False}]}}, {}, False),
    ],
)
def test_on_linux_too_another_source_is_offered_only_where_it_may_help(gpus, unavailable, is_offered):
    given = {"parts": LINUX, "unavailable": unavailable, "elsewhere": ELSEWHERE}
    assert ("--from upstream" in select(host(**gpus), **given).warnings[0]) == is_offered
    with pytest.raises(NothingFitsError) as caught:
        select(host(**gpus), *gpus, **given)
    assert ("--from upstream" in caught.value.hint) == is_offered


def test_hip_has_no_overrides_and_hides_devices_by_its_own_variable():
    radeons = rocm("gfx1032", "gfx1100") | {"env": {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}}
    (option,) = select(windows(rocm=radeons), parts=UPSTREAM).gpus
    assert (option.part.name, option.env) == ("rocm-gfx1100", {"HIP_VISIBLE_DEVICES": "1"})


def test_a_fault_of_linuxs_driver_refuses_nothing():
    cards = {"driver": "12.3", "devices": [{"name": "GeForce RTX 3090", "capability": "8.6"}] * 2}
    assert len(select(windows(cuda=cards), parts=UPSTREAM).gpus[0].devices) == 2


def test_the_loaders_table_has_nothing_of_linux():
    tables = runtime_tables("llama", UPSTREAM, VARIANTS, allow_software=False, is_required=False)
    assert [(each.runtime, each.device_files, each.filters, each.visible_by) for each in tables] == [
        ("cuda", (), (), "id"),
        ("rocm", (), ("HIP_VISIBLE_DEVICES",), "index"),
        ("vulkan", (), ("GGML_VK_VISIBLE_DEVICES",), "index"),
        ("sycl", (), (), "index"),
    ]
    assert not re.search(f"{LINUX_WORDS}|Mali", " ".join(each.model_dump_json() for each in tables))


def test_doctor_knows_every_runtime_of_a_windows_host():
    machine = windows(msvc_runtime="0", cuda=cuda("8.6"), vulkan=GEFORCE)
    checks = {each.subject: each for each in host_checks(machine, PROJECT, "a CPU", builds_here=False)}
    assert list(checks) == ["System", "CPU", "CUDA 0", "ROCm", "Vulkan 0", "SYCL"]
    assert all(each.ok for each in checks.values())
    assert ("vc_redist" in checks["System"].fix, "--from upstream" in checks["CUDA 0"].fix) == (True, True)
    assert not re.search(LINUX_WORDS, repr(checks))


def devices(**fields):
    listed = st.lists(st.fixed_dictionaries(fields | {"integrated": st.booleans()}), max_size=2)
    return st.none() | st.just({"error": "the probe timed out"}) | st.fixed_dictionaries({"devices": listed})


MACHINES = st.builds(
    windows,
    st.sampled_from([[], SSE42, HASWELL, sorted(X86_FLAGS)]),
    msvc_runtime=st.sampled_from([None, "0", "14.44"]),
    cuda=devices(capability=st.sampled_from(["3.5", "6.1", "8.6", "12.0"])),
    rocm=devices(gfx=st.sampled_from(["gfx803", "gfx1030", "gfx1032", "gfx1103"]), accessible=st.booleans()),
    vulkan=devices(driver=st.sampled_from(["amd", "nvidia", "dozen", "qualcomm"]), api=st.sampled_from(["1.1", "1.3"])),
    sycl=devices(),
)


@given(MACHINES, st.sampled_from([REGISTRY, UPSTREAM]), st.randoms())
def test_every_part_is_chosen_or_has_a_reason_for_windows_whatever_the_order(machine, parts, random):
    result = select(machine, parts=parts, elsewhere=ELSEWHERE).to_json()
    again = select(machine, parts=random.sample(parts, len(parts)), elsewhere=ELSEWHERE).to_json()

    accounted = [result["cpu"], *result["gpu_parts"], *(each["part"] for each in result["rejected"] if each["reason"])]
    assert sorted(accounted) == sorted(part.name for part in parts if part.kind in ("cpu", "gpu"))
    assert [again[key] for key in ("cpu", "gpu_parts", "env")] == [result[key] for key in ("cpu", "gpu_parts", "env")]
    assert result["cpu"] == VARIANTS.fitting_levels(machine.platform, machine.cpu.flags)[-1]
    assert not re.search(LINUX_WORDS, json.dumps(result))
