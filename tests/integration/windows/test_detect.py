"""Detection on Windows: the real probe under Wine, with Wine's Vulkan and with stand-in drivers."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.releases import NATIVE
from support.tools import BUILD_CACHE, REPOSITORY, compile_c, run
from support.wine import running_wine, windows_path

from variantkit import api
from variantkit.config.project import Project
from variantkit.host import facts, probe
from variantkit.model.host import Host
from variantkit.model.spelling import KNOWN_FLAGS
from variantkit.reporter import SILENT
from variantkit.toolchains.toolchain import Toolchain

pytestmark = pytest.mark.long

# Drivers are loaded only from System32, which all tests share. But Windows takes a DLL that is already loaded for any
# of the same name, so this stands in for installing some.
LOADS_STAND_INS = """
#include <stdlib.h>
#include <string.h>
#include <windows.h>
__attribute__((constructor)) static void load(void) {
    char *paths = getenv("STANDIN_DRIVERS");
    for (char *path = paths ? strtok(strdup(paths), ";") : NULL; path; path = strtok(NULL, ";")) {
        if (!LoadLibraryA(path)) abort();
    }
}
"""
STAND_INS = {
    "nvcuda": ("libcuda.c",),
    "vulkan-1": ("libvulkan.c",),
    "ze_loader": ("libze_loader.c",),
    "amdhip64": ("amdhip64.c", "-DHIP_MAJOR=5"),
    "amdhip64_6": ("amdhip64.c", "-DHIP_MAJOR=6"),
    "amdhip64_7": ("amdhip64.c", "-DHIP_MAJOR=7"),
}
VARIANTS = Project.load().variants


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    """Runs a program and returns what it printed."""
    scratch = tmp_path_factory.mktemp("wine")

    def printed(program, *arguments, env, cwd):
        variables = {name: value for name, value in (os.environ | env).items() if value is not None}
        command = [running.root / "run", windows_path(program), *arguments]
        # Vulkan starts Wine's desktop, which would inherit a pipe and keep it open.
        with (scratch / "output").open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.DEVNULL}
            subprocess.run(command, env=variables, cwd=cwd, check=True, timeout=300, **streams)
        return (scratch / "output").read_bytes().decode()

    with running_wine(scratch) as running:
        yield printed


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the probe, and with the stand-ins in drivers/."""
    folder = tmp_path_factory.mktemp("probe")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VARIANTKIT_CACHE", BUILD_CACHE["VARIANTKIT_CACHE"])
        toolchain = Toolchain(Project.load(), "portable", "windows/x86_64")
        toolchain.provision(None, SILENT)
        compiler = str(toolchain.compilers(None).cc)
    (folder / "include").mkdir()
    for headers in ("vulkan", "vk_video", "level_zero"):
        (folder / "include" / headers).symlink_to(f"/usr/include/{headers}")
    for name, (source, *flags) in STAND_INS.items():
        flags += ["-shared", f"-I{folder / 'include'}", "-Wl,--export-all-symbols"]
        compile_c(folder / f"drivers/{name}.dll", (NATIVE / source).read_text(), *flags, compiler=compiler)
    loader = compile_c(folder / "load.o", LOADS_STAND_INS, "-c", compiler=compiler)
    settings = {
        "SYSTEM_NAME": "Windows",
        "SYSTEM_PROCESSOR": "x86_64",
        "C_COMPILER": compiler,
        "EXE_LINKER_FLAGS": loader,
    }
    options = [f"-DCMAKE_{name}={value}" for name, value in settings.items()]
    run("cmake", "-G", "Ninja", "-S", REPOSITORY / "build/native/probe", "-B", folder, *options)
    run("cmake", "--build", folder, "--target", "variantkit-probe")
    return folder


@pytest.fixture
def ask(wine, built):
    def answer(*arguments, drivers=(), cwd=built, **env):
        env["STANDIN_DRIVERS"] = ";".join(windows_path(built / f"drivers/{name}.dll") for name in drivers) or None
        return wine(built / "variantkit-probe.exe", *arguments, env=env, cwd=cwd)

    return answer


@pytest.fixture
def detected(ask, monkeypatch):
    """The host that `detect` makes of the probe's answer for one runtime."""

    def host(runtime, *drivers, **env):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        answers = {runtime: json.loads(ask(runtime, drivers=drivers))}
        monkeypatch.setattr(probe, "probe", answers.get)
        found = facts.runtimes("windows", VARIANTS.model_dump(exclude_unset=True), None)
        return Host.model_validate({"os": "windows", "arch": "x86_64", "cpu": {"flags": []}} | found)

    return host


def test_the_cpu_has_the_features_that_linux_lists(ask):
    listed = re.search(r"(?m)^flags\s*:(.*)", Path("/proc/cpuinfo").read_text())[1].split()
    # Linux hides rdseed on CPUs that have a fault in it, and its sme is AMD's encryption.
    assert set(json.loads(ask("cpu"))["flags"]) - {"rdseed"} == set(listed) & KNOWN_FLAGS - {"sme", "rdseed"}


def test_wines_vulkan_shows_lavapipe_as_software(detected, monkeypatch):
    monkeypatch.delenv("VK_DRIVER_FILES")
    (device,) = detected("vulkan").vulkan.devices
    assert (device.kind, device.driver, device.storage_16bit) == ("software", "llvmpipe", True)


@pytest.mark.parametrize("runtime", ["cuda", "rocm", "sycl"])
def test_no_driver_is_taken_from_the_working_directory_the_path_or_beside_the_probe(wine, built, tmp_path, runtime):
    folder = shutil.copytree(built / "drivers", tmp_path / "downloads")
    program = Path(shutil.copy(built / "variantkit-probe.exe", folder))
    env = {"WINEPATH": windows_path(folder), "STANDIN_CARDS": "86", "STANDIN_RADEONS": "d", "STANDIN_INTEL": "d"}
    assert json.loads(wine(program, runtime, env=env, cwd=folder)) is None


def test_cuda_devices(detected):
    found = detected("cuda", "nvcuda", STANDIN_CARDS="61,86").cuda
    assert (found.driver, [(each.capability, each.memory_mib) for each in found.devices]) == (
        "13.0",
        [("6.1", 8192), ("8.6", 8192)],
    )


@pytest.mark.parametrize(
    ("drivers", "version"),
    [(["amdhip64"], "5.2"), (["amdhip64", "amdhip64_6"], "6.2"), (["amdhip64", "amdhip64_6", "amdhip64_7"], "7.2")],
)
def test_the_newest_hip_lists_amds_gpus(detected, drivers, version):
    found = detected("rocm", *drivers, STANDIN_RADEONS="diu").rocm
    assert found.driver == version
    assert [(each.name, each.gfx, each.memory_mib, each.integrated) for each in found.devices] == [
        ("AMD Radeon RX 5700 XT", "gfx1010", 8192, False),
        ("AMD Radeon 8060S", "gfx1151", 65536, True),
        ("AMD Radeon 780M", "gfx1103", 2048, True),
    ]


@pytest.mark.parametrize("variable", ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"])
def test_a_gpu_keeps_its_index_when_others_are_hidden_and_hsas_variables_do_nothing(detected, variable):
    env = {variable: "1", "ROCR_VISIBLE_DEVICES": "0", "HSA_OVERRIDE_GFX_VERSION": "10.3.0"}
    found = detected("rocm", "amdhip64_7", STANDIN_RADEONS="ud", **env).rocm
    assert ([(each.index, each.gfx) for each in found.devices], found.env) == ([(1, "gfx1010")], {variable: "1"})


@pytest.mark.parametrize(("status", "error"), [("100", None), ("35", "starting HIP failed with code 35")])
def test_a_hip_that_fails_is_not_one_with_no_gpu(detected, status, error):
    found = detected("rocm", "amdhip64_6", STANDIN_RADEONS=status).rocm
    assert (found.devices, found.error) == ((), error)


def test_the_loader_gets_hips_devices_as_lines(ask):
    lines = ask("rocm", "lines", drivers=["amdhip64_7"], STANDIN_RADEONS="d").split("\n")
    assert ("\tgfx=gfx1010\t" in lines[1], lines[2:]) == (True, ["end", ""])


def test_level_zero_devices(detected):
    devices = detected("sycl", "ze_loader", STANDIN_INTEL="id").sycl.devices
    assert [(each.name, each.kind) for each in devices] == [("Iris Xe", "integrated"), ("Arc A770", "discrete")]


def test_each_vendors_vulkan_driver_has_the_version_that_its_users_know(detected):
    devices = detected("vulkan", "vulkan-1", STANDIN_VULKAN_ORDER="wn").vulkan.devices
    assert [(each.driver, each.driver_version) for each in devices] == [
        ("intel-windows", "101.2125"),
        ("nvidia", "572.16.0"),
    ]


@pytest.mark.parametrize(("order", "used", "visible"), [("znb", ["GeForce"], "1"), ("b", [], None)])
def test_microsofts_vulkan_devices_give_way(detected, order, used, visible):
    host = detected("vulkan", "vulkan-1", STANDIN_VULKAN_ORDER=order)
    chosen = api.select("whisper", host=host, source="source").to_json()
    assert (chosen["devices"], chosen["env"].get("GGML_VK_VISIBLE_DEVICES")) == (used, visible)
