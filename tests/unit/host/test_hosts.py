"""Detection on captured machines. The expected levels are model-labelled."""

import re
import shutil
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from support.hosts import host, rocm
from support.tools import REPOSITORY, shared

from variantkit import api
from variantkit.config.project import Project
from variantkit.host import cpu
from variantkit.host.detect import detect
from variantkit.model.host import HostRuntime, RocmDevice
from variantkit.model.spelling import ARM_FLAGS, X86_FLAGS
from variantkit.runtimes import detector_for
from variantkit.runtimes.detection import DevicePolicy, Machine

LEVELS = {
    "x64": "k10 16amd64-4n4c 16amd64-8n2c 16em64t 48amd64 8em64t 96em64t 32amd64",
    "sse42": "lakefield 40intel64",
    "sandybridge": "bulldozer 64amd64 32em64t",
    "ivybridge": "ivybridge",
    "piledriver": "piledriver",
    "haswell": "haswell broadwell mojave-skylake rhel7-zen zen3 offline-cpu0 2pa-pci",
    "alderlake": "alderlake arrowlake 20em64t",
    "skylakex": "skylake_avx512 32intel64",
    "cascadelake": "cascadelake memorysidecaches",
    "zen4": "zen4 zen5",
    "sapphirerapids": "sapphirerapids graniterapids",
    "armv8.0_1": "cortex_a72 thunderx2 a64fx",
    "armv8.2_2": "neoverse_n1 asahi-m1 128arm",
    "armv8.2_i8mm": "asahi-m2 ampere1",
    "armv8.6_1": "neoverse_v1",
    "armv8.6_2": "neoverse_n2 neoverse_v2 neoverse_v3ae gb10",
    "apple_m1": "bigsur-m1 monterey-m1 rossetta2",
    "apple_m2_m3": "monterey-m2 sequoia-m3",
    "apple_m4": "sequoia-m4 tahoe-m5",
}


def test_every_public_capture_gets_its_best_safe_level(variants, tmp_path):
    captures = [
        path
        for folder in ("archspec", "hwloc")
        for path in shared(f"hosts/{folder}").iterdir()
        if "LICENSE" not in path.name
    ]
    found, expected = {}, {}
    for capture in captures:
        copy = (
            tmp_path
            / capture.name
            / ("sysctl.txt" if capture.name.startswith(("darwin", "rossetta")) else "proc/cpuinfo")
        )
        copy.parent.mkdir(parents=True)
        shutil.copy(capture, copy)
        host = detect(tmp_path / capture.name)
        found[capture.name] = variants.fitting_levels(host.platform, host.cpu.flags)[-1]
        expected[capture.name] = next(
            (level for level, names in LEVELS.items() if any(name in capture.name for name in names.split())), None
        )
        assert bool(host.rosetta) == capture.name.startswith("rossetta")
    assert found == expected


def test_a_feature_must_be_on_every_core():
    assert cpu.from_cpuinfo("flags : sse2 avx2 avx512f\nflags : sse2 avx2\n")[1]["flags"] == ["avx2", "sse2"]


@pytest.mark.parametrize(("version", "has"), [("12.1", False), ("12.2", True)])
def test_avx512_on_macos_needs_a_fixed_kernel(version, has):
    text = f"machdep.cpu.leaf7_features: AVX2 AVX512F\nhw.optional.avx512f: 1\nkern.osproductversion: {version}"
    assert ("avx512f" in cpu.from_sysctl(text, ())["cpu"]["flags"]) == has


@given(st.lists(st.one_of(st.text(), st.text().map("flags : {}".format), st.text().map("model name : {}".format))))
def test_any_text_is_read_or_refused(lines):
    with suppress(ValidationError):
        found = cpu.from_cpuinfo("\n".join(lines))
        assert found is None or all(flag.isascii() for flag in found[1]["flags"])
        assert cpu.from_sysctl("\n".join(lines), ())["os"] == "darwin"


def test_python_and_the_native_code_know_the_same_flags():
    native = re.findall(r'(?m)^    \{"(\w+)",', (REPOSITORY / "build/native/core/cpu_features.c").read_text("utf-8"))
    assert set(native) == X86_FLAGS | ARM_FLAGS


def detect_rocm(root, env):
    policy = DevicePolicy(integrated=Project.load().variants.runtimes["rocm"].integrated)
    found = detector_for("rocm")(Machine("linux", root, env, lambda: None), policy)
    return found and HostRuntime[RocmDevice](**found)


def machine(root, *gpus, render_nodes=None):
    nodes = root / "sys/class/kfd/kfd/topology/nodes"
    (root / "dev/dri").mkdir(parents=True)
    (root / "dev/kfd").touch()
    for number, version in enumerate([0, *gpus]):
        (nodes / str(number)).mkdir(parents=True)
        lines = [
            f"simd_count {64 * bool(version)}",
            f"gfx_target_version {version}",
            f"drm_render_minor {127 + number}",
            f"unique_id {number * 0xAB}",
        ]
        (nodes / str(number) / "properties").write_text("\n".join(lines))
        if render_nodes is None or number in render_nodes:
            (root / f"dev/dri/renderD{127 + number}").touch()
    return root


@pytest.mark.parametrize(
    ("env", "devices"),
    [
        ({}, [("gfx90a", 0), ("gfx1032", 1), ("gfx1103", 2)]),
        ({"ROCR_VISIBLE_DEVICES": "2,0,0,1"}, [("gfx1103", 2), ("gfx90a", 0)]),
        ({"ROCR_VISIBLE_DEVICES": "2,1", "HIP_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "0"}, [("gfx1032", 1)]),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, []),
        ({"ROCR_VISIBLE_DEVICES": ""}, []),
        ({"ROCR_VISIBLE_DEVICES": "GPU-00000000000000AB"}, [("gfx90a", 0)]),
        (
            {"HSA_OVERRIDE_GFX_VERSION": "11.0.0", "HSA_OVERRIDE_GFX_VERSION_1": "9.0.10"},
            [("gfx90a", 0), ("gfx1100", 1), ("gfx1100", 2)],
        ),
    ],
)
def test_rocm_obeys_the_users_variables(tmp_path, env, devices):
    found = detect_rocm(machine(tmp_path, 90010, 100302, 110003), env)
    assert [(device.gfx, device.index) for device in found.devices] == devices
    assert all(device.integrated == ("gfx1103" in device.name) for device in found.devices)


@pytest.mark.parametrize(("listed", "chosen"), [("gfx1151", "gfx1030"), ("gfx1030", "gfx1151")])
def test_a_projects_list_of_integrated_gpus_is_obeyed(tmp_path, listed, chosen):
    (machine(tmp_path, 100300, 110501) / "proc").mkdir()
    (tmp_path / "proc/cpuinfo").write_text("flags : sse2")
    (tmp_path / "variants.toml").write_text(f'runtimes.rocm.integrated = ["{listed}"]')
    detected = detect(tmp_path, Project.load(tmp_path).variants)
    for profile in (detected, host(rocm=rocm("gfx1030", "gfx1151"))):
        assert api.select("llama", host=profile, project=tmp_path).gpus[0].part.targets == (chosen,)


def test_wsl2_is_told_by_its_kernel(tmp_path):
    (tmp_path / "proc/sys/kernel").mkdir(parents=True)
    (tmp_path / "proc/cpuinfo").write_text("flags : sse2")
    (tmp_path / "proc/sys/kernel/osrelease").write_text("6.6.87.2-microsoft-standard-WSL2\n")
    assert (detect(tmp_path).wsl, detect(tmp_path).os_version) == (True, "6.6")


def test_rocm_access(tmp_path):
    assert detect_rocm(tmp_path, {}) is None
    root = machine(tmp_path, 110000, 100300, render_nodes=[2])
    assert [(device.gfx, device.index) for device in detect_rocm(root, {}).devices] == [("gfx1030", 0)]
    assert "unset it" in detect_rocm(root, {"HSA_OVERRIDE_GFX_VERSION": ""}).error
    (root / "dev/kfd").unlink()
    assert [device.accessible for device in detect_rocm(root, {}).devices] == [False, False]


@pytest.mark.parametrize(
    ("capture", "gfx"),
    [
        ("topo-mi210-xgmi-pcie", "gfx90a"),
        ("topo-mi300-cpx", "gfx942"),
        ("topology-parsing-mi308", "gfx942"),
        ("topology-parsing", None),
    ],
)
def test_public_kfd_topologies(tmp_path, capture, gfx):
    nodes = next(shared(f"hosts/rocm-k8s-device-plugin/{capture}").rglob("nodes"))
    shutil.copytree(nodes, tmp_path / "sys/class/kfd/kfd/topology/nodes")
    found = detect_rocm(tmp_path, {})
    assert {device.gfx for device in found.devices} == ({gfx} if gfx else set())
    assert bool(found.error) == (gfx is None)
    ids = [device.id for device in found.devices if device.id]
    assert len(ids) == len(set(ids))
