"""SYCL: with a stand-in driver and backend, and as an opt-in with Intel's real compiler."""

import pytest
from support import engines, releases, toolkits
from support.hosts import host_file
from support.tools import BUILD_CACHE, KEPT, compile_c, run, vk, vk_json

from variantkit.selftest.operators import self_test

pytestmark = pytest.mark.long

ARC = {"devices": [{"name": "Arc A770"}]}


@pytest.fixture(scope="module")
def intel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("level-zero")
    compile_c(directory / "libze_loader.so.1", (releases.NATIVE / "libze_loader.c").read_text(), "-shared", "-fPIC")
    return lambda gpus, **more: {"LD_LIBRARY_PATH": directory, "STANDIN_INTEL": gpus} | more


@pytest.mark.parametrize(
    ("gpus", "selector", "found"),
    [
        ("id", None, [("Iris Xe", True), ("Arc A770", False)]),
        ("", None, []),
        ("id", "level_zero:0", [("Iris Xe", True)]),
        ("id", "*:gpu;!level_zero:0", [("Arc A770", False)]),
        ("id", "opencl:cpu", []),
    ],
)
def test_the_probe_lists_level_zeros_gpus(intel, gpus, selector, found):
    devices = vk_json("detect", env=intel(gpus, ONEAPI_DEVICE_SELECTOR=selector))["sycl"]["devices"]
    assert [(device["name"], device["integrated"]) for device in devices] == found


def test_it_ranks_after_vulkan_and_hides_an_integrated_gpu(tmp_path):
    host = host_file(tmp_path / "host.json", vulkan=ARC, sycl={"devices": [{"integrated": True}, *ARC["devices"]]})
    for engine in ("whisper", "llama", "qwentts"):
        assert vk_json("select", engine, "--host", host)["gpu"] == "vulkan"
    chosen = vk_json("select", "llama", "--host", host, "--gpu", "sycl")
    assert (chosen["gpu_parts"], chosen["env"]) == (["sycl"], {"ONEAPI_DEVICE_SELECTOR": "level_zero:1"})


@pytest.mark.builds
def test_a_module_that_throws_with_no_gpu_keeps_the_launchers_promises(standin, intel, home, tmp_path):
    building = ["build", "qwentts", *standin[0], "--quick", "--cpu", "x64", "--gpu", "sycl", "--out", tmp_path / "out"]
    vk(*building, env=standin[1] | toolkits.oneapi(tmp_path / "oneapi"))
    install, launcher = ["install", "qwentts", "--from", f"oci:{tmp_path / 'out'}"], home / "engines/qwentts/run.sh"

    assert vk_json(*install, env=intel("d"))["parts"] == ["core", "x64", "sycl", "sycl-runtime"]
    assert vk_json("audit", launcher.with_name("current"), "--expect", "sycl")["device_code"]["sycl"]["units"] == 1
    done = run(launcher, input="A", env=intel(""))
    assert "(can not find preferred GPU platform). Using the CPU." in done.stderr
    assert done.stdout.startswith("sum 65")

    vk(*install, "--gpu", "sycl", env=intel("d"))
    run(launcher, env=intel(""), status=69)


@pytest.mark.gpu_compile
def test_whisper_is_built_for_sycl_and_computes_on_intels_cpu_device(home, launcher, tmp_path, monkeypatch):
    prefix = vk_json("toolchain", "portable", "--gpu", "sycl", env=BUILD_CACHE)["prefix"]
    build = ["build", "whisper", "--toolchain", "portable", "--gpu", "sycl", "--quick"]
    vk(*build, "--out", KEPT / "sycl", env=BUILD_CACHE)
    install = ["install", "whisper", "--from", f"oci:{KEPT / 'sycl'}", "--host", host_file(tmp_path / "host", sycl=ARC)]

    vk(*install, "--gpu", "sycl")
    assert "SYCL did not start" in run(launcher, "--help", status=69).stderr
    vk(*install)
    assert engines.JFK in engines.transcribe(launcher).stdout

    shim = compile_c(tmp_path / "shim.so", (releases.NATIVE / "cpu_as_gpu.c").read_text(), "-shared", "-fPIC")
    for name, value in {
        "LD_PRELOAD": f"{shim} {prefix}/lib/libstdc++.so.6",  # the CPU device's driver needs a newer one
        "OCL_ICD_VENDORS": f"{prefix}/etc/OpenCL/vendors",
        "ONEAPI_DEVICE_SELECTOR": "opencl:cpu",
        "SYCL_PROGRAM_COMPILE_OPTIONS": "-w",  # in place of one that only a GPU's compiler knows
        "SYCL_PROGRAM_LINK_OPTIONS": " ",
    }.items():
        monkeypatch.setenv(name, value)
    # oneMKL's kernels for a CPU are not shipped.
    for kernels in ("libmkl_def.so.2", "libmkl_avx2.so.2", "libmkl_avx512.so.2"):
        (home / "engines/whisper/current/lib" / kernels).symlink_to(f"{prefix}/lib/{kernels}")
    proof = self_test(home / "engines/whisper/current", "SYCL")

    # The last case, fused attention, dies of SIGFPE on a device that is not a GPU.
    assert proof.operators >= 13, proof
    assert proof.failure is None or "flash" in proof.failure
