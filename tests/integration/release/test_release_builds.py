"""Jobs of a release, built for real with the workflow's own commands. All are opt-in."""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest
from support import engines, toolkits
from support.hosts import host_file
from support.tools import BUILD_CACHE, KEPT, REPOSITORY, need, run, unavailable, vk, vk_json

from variantkit.config.project import Project

pytestmark = pytest.mark.gpu_compile
ARM = "linux/aarch64"
VARIANTS = Project.load().variants
# zig has its own spelling of -march, takes the architecture and the oldest macOS from -target, and links no bundle.
ZIG = """
for word; do
  shift
  case $previous$word in -arch*|-mmacosx-version-min=*) ;; -march=*)
    set -- "$@" "$(echo "$word" | sed 's/-march=armv8.2-a/-mcpu=generic+v8_2a/; s/+fp16/+fullfp16/; s/+no/-/g')" ;;
  -bundle) set -- "$@" -shared ;;
  *) set -- "$@" "$word" ;;
  esac
  previous=; [ "$word" != -arch ] || previous=-arch
done
"""
ZIG_TOOLCHAIN = """
format = 1
name = "zig"
platforms."darwin/aarch64" = {{ runner = "any", cc = "{0}/cc", cxx = "{0}/c++", floor = {{ macos = "13.3" }} }}
"""
CROSS_OPTIONS = """
format = 1
[platforms."darwin/aarch64".options]
CMAKE_SYSTEM_NAME = "Darwin"
CMAKE_SYSTEM_PROCESSOR = "arm64"
CMAKE_INSTALL_NAME_TOOL = "/bin/false"
CMAKE_STRIP = "/bin/true"
"""


def matrix_job(engine, platform, toolkit, parts):
    """Returns the toolchain's directory, the layout, and the parts by name."""
    out, common = KEPT / "jobs" / f"{engine}-{toolkit}", ["--project", REPOSITORY, "--platform", platform]
    prefix = vk_json("toolchain", "portable", *common, "--gpu", toolkit, env=BUILD_CACHE)["prefix"]
    job = ["--toolchain", "portable", "--parts", ",".join(parts), "--keep-going", "--out", out]
    built = vk_json("build", engine, *common, *job, env=BUILD_CACHE)["parts"]
    return Path(prefix), out, {part["name"]: part for part in built}


def test_llamas_cuda_module_builds():
    """The gate would refuse it if it linked NVML, which it must open only if a host has it."""
    _, _, parts = matrix_job("llama", "linux/x86_64", "cuda", ["cuda12-sm61"])
    assert parts["cuda12-sm61"]["requires"]["cuda"] == ["sm_61"]


@pytest.fixture(scope="module")
def arm_whisper():
    need("qemu-aarch64")
    prefix, out, _ = matrix_job("whisper", ARM, "none", ["core", *VARIANTS.levels(ARM)])
    return prefix, out


@pytest.mark.parametrize("level", VARIANTS.levels(ARM))
def test_an_aarch64_level_transcribes(arm_whisper, level, home, tmp_path):
    prefix, out = arm_whisper
    flags = VARIANTS.level_flags(ARM, level)
    host = host_file(tmp_path / "host.json", ["fp", "asimd", *flags], arch="aarch64")
    vk("install", "whisper", "--from", f"oci:{out}", "--host", host, "--cpu", level)
    cpu = "max,sve128=on,pauth=off" if "sve" in flags else "max,sve=off,pauth=off" if flags else "cortex-a53"
    libgcc = next(prefix.glob("lib/gcc/aarch64-*/*/libgcc_s.so.1")).parent
    runner = f"qemu-aarch64 -L {prefix}/aarch64-conda-linux-gnu/sysroot -E LD_LIBRARY_PATH={libgcc} -cpu {cpu}"
    engine, env = home / "engines/whisper", {"VARIANTKIT_RUNNER": runner}
    # Quantized, since that is where the levels' kernels differ.
    if not (model := out.with_name("whisper-tiny-q8_0.bin")).exists():
        run(engine / "bin/whisper-quantize", engines.model("whisper"), tmp_path / "model", "q8_0", env=env)
        shutil.move(tmp_path / "model", model)
    opening = ["-f", engines.speech(), "-d", "2200", "-ac", "128"]

    done = run(engine / "run.sh", "-m", model, *opening, "-nf", "-bs", "1", "-bo", "1", "-t", "1", env=env)

    assert "my fellow americans" in done.stdout.lower()
    assert "Using " not in done.stderr  # no other level was taken in its place


@pytest.fixture(scope="module")
def zig():
    if not (found := importlib.util.find_spec("ziglang")):
        unavailable(f"zig: {sys.executable} -m pip install ziglang")
    for name in ("cc", "c++"):
        command = f"{Path(found.origin).with_name('zig')} {name} -target aarch64-macos.13.3"
        toolkits.program(KEPT / "zig" / name, command, first=ZIG)
    toolkits.program(KEPT / "zig/ar", f"{Path(found.origin).with_name('zig')} ar --format=darwin")
    return KEPT / "zig"


def test_the_probe_compiles_for_macos(zig, tmp_path):
    native = REPOSITORY / "build/native"
    cross = ["-DCMAKE_SYSTEM_NAME=Darwin", "-DCMAKE_INSTALL_NAME_TOOL=/bin/false", f"-DCMAKE_C_COMPILER={zig}/cc"]
    run("cmake", "-G", "Ninja", "-S", native / "probe", "-B", tmp_path, "-DCMAKE_BUILD_TYPE=Release", *cross)
    run("cmake", "--build", tmp_path, "--target", "variantkit-probe")  # zig cannot link the loader's re-export
    report = vk_json("audit", tmp_path / "variantkit-probe")
    assert (report["macos"], report["cpu_flags"], report["problems"]) == ("13.3", [], [])


def test_the_loader_the_self_test_and_a_level_pass_the_gate_for_macos(zig, standin, home, tmp_path):
    project = engines.standin_project(tmp_path / "project")
    toolkits.text(project / "build/toolchains/zig.toml", ZIG_TOOLCHAIN.format(zig))
    toolkits.text(project / "variants.toml", f'{CROSS_OPTIONS}CMAKE_AR = "{zig}/ar"\nCMAKE_RANLIB = "/bin/true"\n')
    job = ["--project", project, "--toolchain", "zig", "--platform", "darwin/aarch64", "--parts", "core,apple_m1"]

    parts = vk_json("build", "qwentts", *job, "--quick", "--out", tmp_path / "out", env=standin[1])["parts"]

    assert [part["requires"]["macos"] for part in parts] == ["13.3", "13.3"]
    mac = host_file(tmp_path / "mac.json", os="darwin", arch="aarch64", os_version="13.6")
    assert vk_json("install", "qwentts", "--from", f"oci:{tmp_path / 'out'}", "--host", mac)["cpu"] == "apple_m1"
    notices = home / "engines/qwentts/current/licenses/qwentts/NOTICES-apple_m1.txt"
    assert "Mozilla Foundation" in notices.read_text()
