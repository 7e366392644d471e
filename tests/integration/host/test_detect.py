"""Live detection, with the real probe and stand-in drivers, and the command line around it."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from support import releases
from support.hosts import host_file, rocm
from support.tools import REPOSITORY, emulated, run, shared, unavailable, vk, vk_json

from variantkit import api
from variantkit.model.spelling import KNOWN_FLAGS

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return releases.cuda_driver(tmp_path_factory.mktemp("driver"))


def test_the_probe_agrees_with_the_kernel():
    listed = re.search(r"(?m)^flags\s*:(.*)", Path("/proc/cpuinfo").read_text())[1].split()
    host = vk_json("detect")
    assert set(host["cpu"]["flags"]) == set(listed) & KNOWN_FLAGS - {"sme"}
    assert f"{host['libc']['family']} {host['libc']['version']}" == os.confstr("CS_GNU_LIBC_VERSION")


def test_the_runner_is_what_is_detected():
    flags = vk_json("detect", env=emulated("Denverton"))["cpu"]["flags"]
    assert ("sse4_2" in flags, "avx" in flags) == (True, False)
    assert "Check VARIANTKIT_RUNNER" in vk("detect", env={"VARIANTKIT_RUNNER": "no-such-runner"}, status=1).stderr


def test_cuda_devices(driver):
    found = vk_json("detect", env=driver | {"STANDIN_CARDS": "61,86"})["cuda"]
    assert found["driver"] == "13.0"
    assert [(each["name"], each["capability"], each["memory_mib"]) for each in found["devices"]] == [
        ('Card "61"', "6.1", 8192),
        ('Card "86"', "8.6", 8192),
    ]


def test_each_mig_slice_keeps_its_own_uuid_and_is_used(driver):
    env = driver | {"STANDIN_CARDS": "90,90", "STANDIN_MIG": "1"}
    host = vk_json("detect", env=env)
    assert [device["id"][:12] for device in host["cuda"]["devices"]] == ["MIG-11111111", "MIG-22222222"]
    assert len(api.select("llama", host=host).gpus[0].devices) == 2


@pytest.mark.parametrize(
    ("fault", "error"), [("crash", "died of SIGABRT"), ("hang", "timed out"), ("error803", "reboot")]
)
def test_a_broken_driver_is_not_an_absent_one(driver, fault, error):
    env = driver | {"STANDIN_CARDS": fault, "VARIANTKIT_TIMEOUT": 3 if fault == "hang" else None}
    assert error in vk_json("detect", env=env)["cuda"]["error"]


def test_a_stub_is_absent_and_a_driver_with_no_card_is_empty(driver):
    assert "cuda" not in vk_json("detect", env=driver | {"STANDIN_CARDS": "error34"})
    assert vk_json("detect", env=driver | {"STANDIN_CARDS": "error100"})["cuda"]["devices"] == []


def test_the_real_vulkan_loader_shows_lavapipe_as_software():
    manifest = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"), None) or unavailable("lavapipe")
    (device,) = vk_json("detect", env={"VK_DRIVER_FILES": manifest})["vulkan"]["devices"]
    assert (device["type"], device["driver"], device["storage_16bit"]) == ("cpu", "llvmpipe", True)
    assert int(device["driver_version"].partition(".")[0]) >= 22
    assert (
        "correct or unset"
        in vk_json("detect", env={"VK_DRIVER_FILES": manifest, "GGML_VK_VISIBLE_DEVICES": "3"})["vulkan"]["error"]
    )


def test_the_shared_cases():
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    printed = run(sys.executable, shared("cases/check"), env={"PATH": path}, status=None).stdout
    right, total = map(int, re.search(r"(\d+) of (\d+) cases right", printed).groups())
    assert right == total > 0, printed


def test_doctor_gives_fixes_and_no_private_details(driver, tmp_path):
    denied = rocm("gfx1100")
    denied["devices"][0] |= {"accessible": False, "name": "/home/alice/card"}
    profile = host_file(tmp_path / "host.json", cpu={"model": "Common KVM processor", "flags": ["sse2"]}, rocm=denied)
    report = vk("doctor", "--host", profile).stdout
    assert "Set its CPU type to 'host'" in report
    assert "Join the render and video groups" in report
    assert "alice" not in report

    live = vk("doctor", env=driver | {"STANDIN_CARDS": "61"}).stdout
    assert "is usable with cuda12-sm61" in live
    assert "threads" in live


def test_a_name_that_does_not_fit_the_locale_is_still_printed(tmp_path):
    profile = host_file(tmp_path / "host.json", vulkan={"devices": [{"name": "Zo\u00eb"}]})
    assert "Zo\\xeb" in vk("select", "llama", "--host", profile, env={"PYTHONIOENCODING": "ascii"}).stdout


def test_doctor_reads_a_log_from_a_file_or_stdin_and_speaks_of_it_alone(tmp_path):
    (tmp_path / "log").write_text(log := "whisper: CUDA error: no kernel image is available for execution\n")
    outputs = [
        vk("doctor", tmp_path / "log").stdout,
        vk("doctor", "-", input=log).stdout,
        vk("doctor", input=log).stdout,
    ]
    assert len(set(outputs)) == 1
    assert "variantkit install whisper --gpu cuda" in outputs[0]
    assert vk("doctor", input="all is well\n").stdout.startswith("This log shows no known cause.\nnext")


@pytest.mark.parametrize("path", sorted((REPOSITORY / "docs/schemas").glob("*.json")), ids=lambda path: path.stem)
def test_the_published_schemas_are_current(path):
    assert json.loads(vk("schema", path.stem).stdout) == json.loads(path.read_text()), "see docs/development.md"
