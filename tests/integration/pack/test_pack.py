"""`pack` on published packages as they are shipped, and on the layouts of others."""

import shutil
import sys
import tarfile

import pytest
from support import engines, packages
from support.hosts import cuda, host_file
from support.tools import BUILD_CACHE, compile_c, run, vk, vk_json

pytestmark = pytest.mark.long

ONLINE = BUILD_CACHE | engines.USUAL_TRUST
SHARED = ("-shared", "-fPIC", "-Wl,--no-as-needed")


def packed_and_proven(engine, package, tmp_path, *options):
    packed = vk_json("pack", engine, package, "--out", tmp_path / "out", *options, env=ONLINE)
    installed = vk_json("install", engine, "--from", f"oci:{tmp_path / 'out'}")
    assert installed["proven"]
    return packed, installed


def exported(engine, tmp_path):
    place = tmp_path / "an export"
    vk("export", engine, "--format", "dir", "--from", f"oci:{tmp_path / 'out'}", "--out", place)
    return place


def test_the_pywhispercpp_wheel(home, tmp_path):
    packed, _ = packed_and_proven("whisper", packages.wheel("pywhispercpp", "1.5.1"), tmp_path)

    assert [part["name"] for part in packed["parts"]] == ["core", "haswell"]
    assert "Python" in packed["left_out"]["_pywhispercpp.cpython-311-x86_64-linux-gnu.so"]
    lib = home / "engines/whisper/current/lib"
    load = "import ctypes, sys; assert ctypes.CDLL('libwhisper.so.1').whisper_init_from_file(sys.argv[1].encode())"
    run(sys.executable, "-c", load, engines.model("whisper"), env={"LD_LIBRARY_PATH": lib})


@pytest.mark.builds
def test_the_node_llama_cpp_package(best_level, tmp_path):
    package = packages.npm("@node-llama-cpp/linux-x64", "3.22.3")
    packed, installed = packed_and_proven("llama", package, tmp_path, "--quick")

    assert installed["cpu"] == best_level
    assert list(packed["left_out"]) == ["package/bins/linux-x64/llama-addon.node"]
    run(exported("llama", tmp_path) / "bin/variantkit-selftest", "CPU")


@pytest.mark.builds
def test_conda_forges_llama_cpp(home, tmp_path):
    package = packages.conda("llama.cpp", "9222", "cpu_mkl_h261e0c4_0")
    alone = vk("pack", "llama", package, "--no-deps", "--out", tmp_path / "out", status=1)
    assert "libmkl_rt.so.3, for lib/libggml-blas" in alone.stderr

    _, installed = packed_and_proven("llama", package, tmp_path, "--quick")

    assert installed["gpu"] == "none"
    assert list((home / "engines/llama/current/licenses/mkl").rglob("license.txt"))
    # Long enough for MKL, which opens its kernels by name.
    prompt = "The cat sat on the mat. " * 8 + "The capital of France is"
    question = ["-m", engines.model("llama"), "-no-cnv", "--temp", "0", "-n", "4", "-p", prompt]
    assert "Paris" in run(exported("llama", tmp_path) / "bin/llama-completion", *question).stdout
    host = host_file(tmp_path / "host.json", vulkan={"devices": [{}]})
    assert vk_json("select", "llama", "--from", f"oci:{tmp_path / 'out'}", "--host", host)["gpu"] == "vulkan"


@pytest.mark.usefixtures("installed")
def test_a_release_archive_with_links_and_a_missing_library(home, tmp_path):
    ours = shutil.ignore_patterns("variantkit*")
    folder = shutil.copytree(home / "engines/whisper/current/lib", tmp_path / "whisper-b1", ignore=ours)
    for soname in list(folder.glob("*.so.?")):
        soname.symlink_to(soname.rename(f"{soname}.9.9").name)
    absent = compile_c(tmp_path / "libabsent.so", "int absent;", *SHARED)
    links = ["-Wl,--no-as-needed", f"-L{tmp_path}", "-labsent", next(folder.glob("libggml-base.so.?"))]
    compile_c(folder / "test-ops", "int main(void) { return 0; }", *links)
    with tarfile.open(tmp_path / "release.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(folder, folder.name)
    pack = ["pack", "whisper@9", tmp_path / "release.tar.gz", "--quick", "--out", tmp_path / "out"]

    assert "libabsent.so, for whisper-b1/test-ops" in vk(*pack, status=1).stderr
    assert "matches no file" in vk(*pack, "--exclude", "tests-*", status=2).stderr
    assert "Left out (excluded): test-ops" in vk(*pack, "--exclude", "test-*").stderr
    vk(*pack, absent)

    assert vk_json("install", "whisper", "--from", f"oci:{tmp_path / 'out'}")["proven"]
    run(home / "engines/whisper/bin/test-ops")
    assert engines.JFK in engines.transcribe(home / "engines/whisper/run.sh").stdout.lower()


def test_slips_in_the_engine_and_the_layout_are_named(tmp_path):
    wheel = packages.wheel("pywhispercpp", "1.5.1")

    packed = vk("pack", "llama", wheel, "--quick", "--out", "oci:out", env=ONLINE, cwd=tmp_path)

    assert "These are whisper's binaries" in packed.stderr
    assert "variantkit show ENGINE --from" in vk("audit", tmp_path / "out", status=2).stderr
    warnings = vk_json("audit", wheel, "--host", host_file(tmp_path / "host.json", cuda=cuda("8.6")))["warnings"]
    assert warnings == ["it holds no GPU code, leaving card 8.6 unused"]
