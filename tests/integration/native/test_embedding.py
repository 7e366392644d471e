"""An install as a library in other programs. The examples are those of docs/how-to/embed.md."""

import os
import shutil
import struct
import subprocess
import sys
import wave

import cmake
import ninja
import pytest
from support import engines, releases
from support.cgroups import in_cgroup, sixteen_cpus
from support.embedding import compile_against, documented
from support.hosts import host_file, rocm
from support.tools import compile_c, need, run, vk, vk_json

pytestmark = pytest.mark.long

NO_SEARCH_PATH = {"LD_LIBRARY_PATH": None}
REPORTER = """
#include <stdio.h>
#include <stdlib.h>
#include <whisper.h>
int main(int argc, char **argv) {
    struct whisper_context *model = whisper_init_from_file_with_params(argv[1], whisper_context_default_params());
    printf("%s", model ? "model" : "no model");
    for (size_t i = 0; i < ggml_backend_dev_count(); i++) printf(" %s", ggml_backend_dev_name(ggml_backend_dev_get(i)));
    for (int i = 2; i < argc; i++) printf("\\n%s", getenv(argv[i]) ?: "unset");
    fflush(stdout);
    getchar();
}
"""


@pytest.fixture
def prefix(home):
    return home / "engines/whisper/current"


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    with wave.open(str(engines.speech())) as audio:
        samples = struct.iter_unpack("<h", audio.readframes(audio.getnframes()))
    path = tmp_path_factory.mktemp("speech") / "speech.f32"
    path.write_bytes(b"".join(struct.pack("<f", sample / 32768) for (sample,) in samples))
    return path


def hearing(speech, *command, **options):
    return run("sh", "-c", 'exec "$@" <"$0"', speech, *command, env=NO_SEARCH_PATH, **options)


def weightless():
    return engines.weightless_model()


def reporter(prefix, tmp_path):
    """A command that loads a model, and prints the devices and then the variables that it is given the names of."""
    return [compile_against(prefix, "whisper", tmp_path / "reporter", REPORTER), weightless()]


@pytest.mark.usefixtures("installed")
def test_a_c_program_built_with_pkg_config_transcribes(speech, best_level, tmp_path):
    need("pkg-config")
    (tmp_path / "transcribe.c").write_text(documented("c"))
    run("sh", "-ec", documented("sh", "prefix=") + documented("sh", "pkg-config"), cwd=tmp_path)

    done = hearing(speech, tmp_path / "transcribe", engines.model("whisper"))

    assert engines.JFK in done.stdout
    assert f"libggml-cpu-{best_level}.so" in done.stderr
    assert "variantkit:" not in done.stderr


def test_a_program_built_with_cmake_runs_once_installed_and_upgraded(release, speech, tmp_path, monkeypatch):
    monkeypatch.setenv("VARIANTKIT_HOME", str(tmp_path / "a home"))
    monkeypatch.setenv("PATH", os.pathsep.join([cmake.CMAKE_BIN_DIR, ninja.BIN_DIR, os.environ["PATH"]]))
    vk("install", "whisper", "--from", release.ref, "--cpu", "x64")
    (tmp_path / "transcribe.c").write_text(documented("c"))
    (tmp_path / "CMakeLists.txt").write_text(documented("cmake") + "find_package(whisper 1.8 REQUIRED)\n")
    script = documented("sh", "prefix=") + documented("sh", "cmake") + "cmake --install build --prefix out"
    run("sh", "-ec", script, cwd=tmp_path, env={"CMAKE_GENERATOR": "Ninja"})

    vk("remove", "whisper")
    release.publish(revision=2)
    vk("install", "whisper", "--from", release.ref)

    assert engines.JFK in hearing(speech, tmp_path / "out/bin/transcribe", engines.model("whisper")).stdout


@pytest.mark.usefixtures("installed")
def test_a_ctypes_script_names_the_language(prefix, speech, best_level):
    script = [sys.executable, "-c", documented("python", "ctypes"), prefix / "lib/libwhisper.so"]
    done = hearing(speech, *script, engines.model("whisper"))
    assert done.stdout == "en\n"
    assert f"libggml-cpu-{best_level}.so" in done.stderr


@pytest.mark.usefixtures("installed")
def test_an_old_cpu_gets_the_spare_level(prefix, tmp_path):
    need("qemu-x86_64")
    done = run("qemu-x86_64", "-cpu", "Denverton", *reporter(prefix, tmp_path))
    assert (done.stdout, "Using x64." in done.stderr) == ("model CPU", True)


def test_an_embedder_follows_upgrades_and_keeps_its_install_from_gc(release, prefix, tmp_path):
    first = vk_json("install", "whisper", "--from", release.ref, "--cpu", "x64")["id"]
    command = reporter(prefix, tmp_path)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as running:
        assert running.stdout.read(9) == b"model CPU"
        vk("install", "whisper", "--from", release.ref, "--cpu", "sandybridge")
        vk("install", "whisper", "--from", release.ref, "--cpu", "sse42")
        assert vk_json("gc")["running"] == [f"whisper {first}"]

    assert vk_json("gc")["installs"] == [f"whisper {first}"]
    assert not (prefix.parent / "installs" / first).exists()
    assert "libggml-cpu-sse42.so" in run(*command).stderr


@pytest.mark.usefixtures("installed")
def test_verify_repair_and_remove_know_the_librarys_files(prefix, home):
    lost = ["include/whisper.h", "lib/libwhisper.so", "lib/pkgconfig/whisper.pc"]
    for path in lost:
        (prefix / path).unlink()
    assert sorted(vk_json("verify", "whisper", "--repair")["repaired"]) == lost
    assert all((prefix / path).is_file() for path in lost)
    assert (prefix / "lib/libwhisper.so").samefile(prefix / "lib/libwhisper.so.1")

    (prefix / "include/ggml.h").unlink()
    assert "include/ggml.h" in vk("verify", "whisper", status=4).stderr

    assert vk_json("remove", "whisper")["left"] == []
    assert not (home / "engines/whisper").exists()


def library(path, source, *needs):
    """Like a vendor's, it has a run path that does not lead to its own directory."""
    flags = [f"-Wl,-soname,{path.name}", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/elsewhere", "-Wl,--no-as-needed"]
    return compile_c(path, source, "-shared", "-fPIC", *flags, *needs, "-ldl")


@pytest.fixture
def rocm_release(release, tmp_path):
    """The module links librocblas, which links a runtime and opens libamd_comgr by name."""
    opens = """#include <dlfcn.h>
        #include <stdlib.h>
        int origin(void);
        void start_blas(void) { if (origin() != 1 || !dlopen("libamd_comgr.so.2", RTLD_NOW)) abort(); }"""
    runtime = library(tmp_path / "libzruntime.so.6", "int origin(void) { return 1; }")
    blas = library(tmp_path / "librocblas.so.4", opens, runtime)
    opened = library(tmp_path / "libamd_comgr.so.2", "int compile(void) { return 0; }")
    (tmp_path / "data").write_text("data")
    files = {f"lib/{file.name}": file for file in (blas, runtime, opened)} | {
        "lib/rocblas/library/x": tmp_path / "data"
    }
    used = release.put("rocm-runtime", "runtime", files)
    code = releases.embedding(".hip_fatbin", releases.hip_bundle(tmp_path, "gfx1030"))
    code += "void start_blas(void); __attribute__((constructor)) static void begin(void) { start_blas(); }"
    module = releases.device_module(tmp_path / "libggml-hip.so", "ROCm", code, blas, "-Wl,-rpath,$ORIGIN")
    release.put("rocm-gfx1030", "gpu", {"lib/libggml-hip.so": module}, runtime="rocm", uses=(used.key,))
    return ["whisper", "--from", release.ref, "--host", host_file(tmp_path / "h.json", rocm=rocm("gfx1032", "gfx803"))]


def test_it_gets_the_gpu_its_settings_and_its_vendors_libraries(rocm_release, prefix, tmp_path):
    vk("install", *rocm_release)
    names = ["HSA_OVERRIDE_GFX_VERSION", "ROCR_VISIBLE_DEVICES", "ROCBLAS_TENSILE_LIBPATH"]
    command, data = [*reporter(prefix, tmp_path), *names], f"{prefix.resolve()}/lib/rocblas/library"
    # The machine's own copy, of another version, must lose as it does under run.sh.
    library(tmp_path / "system/libzruntime.so.6", "int origin(void) { return 2; }")
    clean = {"CUDA_VISIBLE_DEVICES": None, "LD_LIBRARY_PATH": tmp_path / "system"}

    assert run(*command, env=clean).stdout.splitlines() == ["model ROCm0 CPU", "10.3.0", "0", data]

    own = clean | {"HSA_OVERRIDE_GFX_VERSION": "11.0.0", "HIP_VISIBLE_DEVICES": "1"}
    assert run(*command, env=own).stdout.splitlines() == ["model ROCm0 CPU", "11.0.0", "unset", data]

    gone = run(*command, env=clean | {"STANDIN_ROCm": "gone"})
    assert (gone.stdout.splitlines()[0], "Using the CPU." in gone.stderr) == ("model CPU", True)


def test_without_its_required_gpu_no_model_loads_and_only_the_engine_exits(rocm_release, prefix, speech, tmp_path):
    vk("install", *rocm_release, "--gpu", "rocm")
    gone = {"STANDIN_ROCm": "gone"}

    done = run(*reporter(prefix, tmp_path), env=gone)

    assert done.stdout == "no model"
    assert "no device was found. It was installed with --gpu" in done.stderr
    script = [
        "env",
        "STANDIN_ROCm=gone",
        sys.executable,
        "-c",
        documented("python", "ctypes"),
        prefix / "lib/libwhisper.so",
    ]
    assert hearing(speech, *script, weightless(), status=1).stderr.endswith("no model\n")
    run(prefix / "run.sh", "--help", env=gone, status=69)


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(("lost", "said"), [("libggml-cpu-*", "no installed level runs"), ("*.conf", "cannot read")])
def test_a_damaged_install_does_not_end_its_host(prefix, tmp_path, lost, said):
    copy = shutil.copytree(prefix, tmp_path / "copy", ignore=shutil.ignore_patterns(lost))
    done = run(*reporter(copy, tmp_path))
    assert (done.stdout, said in done.stderr) == ("no model", True)
    run(copy / "lib/whisper-cli", "--help", status=69)


def test_qwentts_has_a_library_that_fills_its_quota(standin, home, tmp_path):
    vk("install", "qwentts", *standin[0], "--cpu", "x64", "--gpu", "none", env=standin[1])
    prefix = home / "engines/qwentts/current"
    source = """#include <ggml.h>
        #include <qwen.h>
        _Static_assert(GGML_MAX_NAME == 128, "as the library has it");
        int main(void) { return qt_sum("AB", 2); }"""
    program, large = compile_against(prefix, "qwen", tmp_path / "sum", source), sixteen_cpus(tmp_path)

    free = in_cgroup(tmp_path, {}, program, env=large)
    assert (free.stdout, "threads: 8\n" in free.stderr) == ("sum 131, names of 128\n", True)
    for command in (program, prefix / "run.sh"):
        assert "threads: 3\n" in in_cgroup(tmp_path, {"cpu.max": "300000 100000"}, command, env=large).stderr


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('switch = "QWEN_SHARED"', "", "qwen is not a shared library of this build"),
        ("src/qwen.h", "src/gone.h", "the source has no header src/gone.h"),
        ("cpus_per_thread = 2", 'defaults = [{ file = "src/qwen.cpp", function = "gone" }]', "0 definitions of gone"),
    ],
)
def test_a_recipe_that_no_longer_fits_its_source_fails(standin, tmp_path, old, new, said):
    recipe = engines.standin_project(tmp_path) / "recipes/qwentts.toml"
    recipe.write_text(recipe.read_text().replace(old, new))
    build = ["build", "qwentts", "--project", tmp_path, "--parts", "core", "--out", tmp_path / "out"]
    assert said in " ".join(vk(*build, env=standin[1], status=1).stderr.split())
