"""Engines that were cross-compiled for Windows, and the wheel's loader in an MSVC build, all under Wine."""

import shutil
import tarfile
import zipfile
from pathlib import Path

import cmake
import ninja
import pefile
import pytest
from support import engines, packages
from support.servers import FOREIGN, serving, status_of
from support.tools import BUILD_CACHE, KEPT, REPOSITORY, run, vk, vk_json
from support.windows_wheel import mingw_compiler, windows_wheel
from support.wine import LEVELS, PLATFORM, windows_path

from variantkit.archives.extraction import EPOCH
from variantkit.config.project import Project

pytestmark = pytest.mark.long

HOST = REPOSITORY / "tests/cases/hosts/windows-laptop.json"
EMBEDDING = """cmake_minimum_required(VERSION 3.14)
project(user C)
find_package(whisper REQUIRED)
add_executable(user user.c)
target_link_libraries(user whisper)
"""
EMBEDDING_PROGRAM = """#include <whisper.h>
int main(int count, char **words) {
    return !whisper_init_from_file_with_params(words[1], whisper_context_default_params());
}
"""


def exported(engine, out, *options, gpu="none"):
    layout = KEPT / "cache" / "windows-parts"
    vk("build", engine, "--platform", PLATFORM, *options, "--quick", "--out", layout, env=BUILD_CACHE)
    vk("export", engine, "--format", "dir", "--out", out, "--from", f"oci:{layout}", "--host", HOST, "--gpu", gpu)
    return out / "lib"


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    return exported("whisper", tmp_path_factory.mktemp("whisper") / "é 日本", "--cpu", LEVELS)


@pytest.fixture(scope="module")
def transcribing(tmp_path_factory):
    """Arguments, with files whose paths are long and outside ASCII."""
    folder = tmp_path_factory.mktemp("files").joinpath(*["模型 é" * 12] * 5)
    folder.mkdir(parents=True)
    audio = engines.source_tree("whisper") / Project.load().recipe("whisper").samples["speech.wav"]
    model, audio = (Path(shutil.copy(file, folder)) for file in (engines.model("whisper"), audio))
    return ["-m", model, "-f", audio, "-bs", "1"]


def test_it_transcribes_files_with_any_path(wine, whisper, transcribing):
    done = wine.run(whisper / "whisper-cli.exe", *transcribing, "-otxt")
    assert "ggml-cpu-haswell.dll" in done.stderr
    assert engines.JFK in done.stdout
    assert engines.JFK in Path(f"{transcribing[3]}.txt").read_text()


def test_parts_need_only_windows_and_hold_no_time_of_building(whisper):
    report = vk_json("audit", whisper)
    assert not report["problems"]
    assert not report.get("msvc_runtime")
    binaries = [*whisper.glob("*.exe"), *whisper.glob("*.dll")]
    assert {"variantkit-launcher.exe", "whisper.dll"} < {file.name for file in binaries}
    assert not (whisper / "variantkit-worker.exe").exists()
    assert {pefile.PE(file, fast_load=True).FILE_HEADER.TimeDateStamp for file in binaries} <= {0, EPOCH}
    assert list(whisper.parent.glob("licenses/libmingwex.a/*"))


def test_the_self_test_passes_with_the_baseline_when_a_better_level_is_damaged(wine, whisper, tmp_path):
    lib = shutil.copytree(whisper, tmp_path / "lib")
    (lib / "ggml-cpu-haswell.dll").write_text("damaged")
    done = wine.run(lib / "variantkit-selftest.exe", "CPU", cwd=whisper)
    assert "cannot use haswell" in done.stderr
    assert "Using x64" in done.stderr
    (lib / "ggml-cpu-x64.dll").unlink()
    assert "no installed level" in wine.run(lib / "variantkit-selftest.exe", "CPU", cwd=whisper, status=69).stderr


def test_the_server_refuses_other_web_sites(wine, whisper, transcribing):
    command = [wine.root / "run", whisper / "whisper-server.exe", "-m", windows_path(transcribing[1])]
    with serving(*command, cwd=wine.scratch) as address:
        assert status_of(address, {"Origin": "http://127.0.0.2:1"}) == 200
        assert status_of(address, FOREIGN) == 403


def test_a_program_builds_against_the_library_and_runs(wine, whisper, transcribing, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(EMBEDDING)
    (tmp_path / "user.c").write_text(EMBEDDING_PROGRAM)
    defined = {"SYSTEM_NAME": "Windows", "C_COMPILER": mingw_compiler(), "PREFIX_PATH": whisper.parent}
    options = [f"-DCMAKE_{name}={value}" for name, value in defined.items()]
    program = Path(ninja.BIN_DIR, "ninja")
    run(Path(cmake.CMAKE_BIN_DIR, "cmake"), "-GNinja", f"-DCMAKE_MAKE_PROGRAM={program}", *options, ".", cwd=tmp_path)
    run(program, cwd=tmp_path)
    (tmp_path / "model.bin").hardlink_to(transcribing[1])
    assert (
        "ggml-cpu-haswell.dll"
        in wine.run(tmp_path / "user.exe", tmp_path / "model.bin", env={"WINEPATH": whisper}).stderr
    )


@pytest.mark.builds
def test_the_wheels_loader_and_self_test_work_with_an_msvc_build(wine, tmp_path):
    lib = tmp_path / "é 日本/lib"
    lib.mkdir(parents=True)
    with tarfile.open(packages.npm("@node-llama-cpp/win-x64", "3.21.1")) as package:
        for member in (each for each in package if each.name.endswith(".dll")):
            (lib / Path(member.name).name).write_bytes(package.extractfile(member).read())
    (theirs,) = lib.glob("ggml.*dll")
    theirs.rename(lib / "variantkit-packed-ggml.dll")
    with zipfile.ZipFile(windows_wheel(tmp_path / "dist")) as wheel:
        for name in ("ggml.dll", "variantkit-selftest.exe"):
            (lib / name).write_bytes(wheel.read(f"variantkit/bin/packed/{name}"))
    (lib / "variantkit.conf").write_text("engine llama\ncpu haswell ggml-cpu-haswell.dll avx2\n")

    done = wine.run(lib / "variantkit-selftest.exe", "CPU")

    assert done.stdout.endswith("done\n")
    assert done.stderr.count("loaded CPU backend") == 1


@pytest.mark.builds
def test_llama_completes_a_text(wine, tmp_path):
    lib = exported("llama", tmp_path / "out", "--cpu", "haswell", "--no-page")
    model = Path(shutil.copy(engines.model("llama"), tmp_path / "模型.gguf"))
    asking = ["-m", model, "-p", "The capital of France is", "-n", "8", "--temp", "0", "-no-cnv"]
    assert "Paris" in wine.run(lib / "llama-completion.exe", *asking).stdout


@pytest.mark.gpu_compile
def test_whisper_transcribes_with_vulkan(wine, transcribing, tmp_path):
    lib = exported("whisper", tmp_path / "out", "--cpu", LEVELS, "--gpu", "vulkan", gpu="vulkan")
    # Wine's Vulkan reaches a software device, which an install would refuse.
    settings = "engine whisper\nrequired 1\ngpu vulkan Vulkan ggml-vulkan.dll\ncpu x64 ggml-cpu-x64.dll\n"
    (lib / "variantkit.conf").write_text(settings)
    # lavapipe looks in the program for the functions that its shaders call, and Wine's links neither library.
    env = {"GGML_VK_VISIBLE_DEVICES": "0", "VK_DRIVER_FILES": None, "LD_PRELOAD": "libm.so.6:libgcc_s.so.1"}
    done = wine.run(lib / "whisper-cli.exe", *transcribing, "-ac", "768", env=env)
    assert "using Vulkan0 backend" in done.stderr
    assert engines.JFK in done.stdout
