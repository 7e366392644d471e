"""The builder, with the qwentts recipe on a stand-in source over real ggml."""

import hashlib
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from support import engines, releases
from support.hosts import ARM_DOTPROD, host_file
from support.tools import KEPT, compile_c, need, run, vk, vk_json

from variantkit.audit.linker import Linker
from variantkit.audit.tree import read_files
from variantkit.config.project import Project
from variantkit.errors import BuildError, IntegrityError
from variantkit.model.policy.toolchain import Floor
from variantkit.model.release.part import Part, Requirements
from variantkit.parts.checks import PartChecks
from variantkit.reporter import SILENT
from variantkit.sources.overrides import recipe_changes
from variantkit.sources.sources import Sources

pytestmark = pytest.mark.long


def build(standin, out, *extra, env=None, **options):
    return vk("build", "qwentts", *standin[0], "--quick", "--out", out, *extra, env=standin[1] | (env or {}), **options)


def test_the_qwentts_recipe_builds_installs_and_reads_stdin(standin, home, hub, tmp_path):
    leaky = {"CFLAGS": "-march=native -mavx2", "CXXFLAGS": "-march=native -mavx2", "LDFLAGS": "-Wl,-rpath,/leak"}
    assert "roughly" in build(standin, tmp_path / "out", "--cpu", "x64", env=leaky).stderr
    assert "Compiling" not in build(standin, tmp_path / "out", "--cpu", "x64").stderr

    summary = vk("install", "qwentts", "--from", f"oci:{tmp_path / 'out'}").stdout
    hub.files |= {file.removeprefix("hf:"): b"model" for file in vk_json("pull", "qwentts")[0]["files"]}
    pasted = run("sh", "-c", summary.split("Run it:\n")[1], env={"VARIANTKIT_RUNNER": "echo"}).stdout
    assert re.search(r"qwen-tts --model \S+talker\S+ --codec \S+tokenizer\S+ --lang English", pasted)

    engine = home / "engines/qwentts"
    assert run(engine / "run.sh", input="AB").stdout == "sum 131, names of 128\n"
    assert "qwentts.cpp" in run(engine / "bin/tts-server", "--help", status=1).stderr
    assert (engine / "current/licenses/qwentts/ggml/LICENSE").is_file()
    report = vk_json("audit", engine / "current")
    assert (report["cpu_flags"], report["problems"]) == ([], [])
    (tmp_path / "model").touch()
    assert (
        "weights in CPU" in vk("verify", "qwentts", "--model", tmp_path / "model", "--model", tmp_path / "model").stdout
    )


@pytest.mark.parametrize(
    ("option", "messages"),
    [
        ('STANDIN_FAULT = "AVX"', ["lib/qwen-tts uses avx in leaked_vector_code: vzeroupper"]),
        ('STANDIN_FAULT = "SYNTAX"', ["this source does not compile", "The whole log is in"]),
        ('STANDIN_FAULT = "NO_LOADER"', ["no program calls ggml_backend_load_all"]),
        ("GGML_LLAMAFIL = false", ["GGML_LLAMAFIL. Did you mean 'GGML_LLAMAFILE'?"]),
        ("GGML_BACKEND_DL = false\nBUILD_SHARED_LIBS = false", ["does not build ggml as a shared library"]),
    ],
)
def test_a_faulty_core_is_not_packed(standin, tmp_path, option, messages):
    project = engines.standin_project(tmp_path / "project", f"[part_options.core]\n{option}")
    done = build((["--project", project], standin[1]), tmp_path / "out", "--parts", "core", status=1)
    for message in messages:
        assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_missing_toolchain_is_named_before_anything_compiles(standin, tmp_path):
    done = build(standin, tmp_path / "out", "--gpu", "rocm", env={"ROCM_PATH": tmp_path}, status=1)
    assert "There is no ROCm toolchain" in done.stderr
    assert "--toolchain portable" in done.stderr
    assert "Compiling" not in done.stderr


@pytest.mark.usefixtures("whisper_parts")
def test_with_the_hosts_tools_alone_a_runtime_that_has_none_is_passed_over(standin, tmp_path):
    env = standin[1] | releases.cuda_driver(tmp_path) | {"STANDIN_CARDS": "61", "CUDACXX": "/bin/true"}
    done = vk("install", "whisper", "--toolchain", "host", env=env)
    assert "Not using CUDA: There is no CUDA toolchain" in done.stderr
    assert ["gpu", "none"] in map(str.split, done.stdout.splitlines())
    vk("install", "whisper", "--toolchain", "host", "--gpu", "cuda", env=env, status=3)


def test_a_toolkit_that_cannot_target_the_card_is_refused(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libcublas.so").touch()
    (tmp_path / "bin/nvcc").write_text("#!/bin/sh\necho 'release 13.0, V13.0.1 sm_75 sm_90'\n")
    (tmp_path / "bin/nvcc").chmod(0o755)
    env = releases.cuda_driver(tmp_path) | {"CUDACXX": tmp_path / "bin/nvcc"}
    assert vk_json("select", "llama", env=env | {"STANDIN_CARDS": "90"})["gpu_parts"] == ["cuda13-sm90"]
    refused = vk("select", "llama", "--toolchain", "host", "--gpu", "cuda", env=env | {"STANDIN_CARDS": "61"}, status=3)
    assert "(CUDA 13.0.1) cannot target this GPU" in refused.stderr


@pytest.mark.builds
def test_cpu_all_skips_the_levels_that_the_compiler_lacks(standin, tmp_path):
    compiler = tmp_path / "old-cc"
    compiler.write_text('#!/bin/sh\ncase "$*" in *-msse4.2*) exit 1 ;; esac\nexec cc "$@"\n')
    compiler.chmod(0o755)
    assert (
        "Skipping sse42, sandybridge," in build(standin, tmp_path / "out", "--cpu", "all", env={"CC": compiler}).stderr
    )
    assert (
        "cannot compile zen4"
        in build(standin, tmp_path / "out", "--cpu", "zen4", env={"CC": compiler}, status=1).stderr
    )


@pytest.mark.builds
def test_a_cross_build_passes_its_self_test_under_emulation(standin, tmp_path):
    need("aarch64-linux-gnu-g++", "qemu-aarch64")
    build(standin, tmp_path / "out", "--platform", "linux/aarch64", "--cpu", "armv8.2_1,armv8.2_i8mm")
    for cpu, flags, level in (
        ("cortex-a53", ["fp", "asimd"], "armv8.0_1"),
        ("max,sve=off", [*ARM_DOTPROD, "fphp", "asimdhp", "i8mm"], "armv8.2_i8mm"),
        ("neoverse-n1", ARM_DOTPROD, "armv8.2_1"),
    ):
        host = host_file(tmp_path / "host.json", flags, arch="aarch64")
        assert vk_json("install", "qwentts", "--from", f"oci:{tmp_path / 'out'}", "--host", host)["cpu"] == level
        runner = {"VARIANTKIT_RUNNER": f"qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu {cpu}"}
        assert vk_json("verify", "qwentts", env=runner)["tests"][0]["operators"] >= 14

    runner = {"VARIANTKIT_RUNNER": "qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu cortex-a53"}
    assert "Using armv8.0_1" in vk("run", "qwentts", env=runner).stderr


def own_recipe(directory, source, extra=""):
    (directory / "recipes").mkdir(exist_ok=True)
    head = 'format = 1\nname = "own"\nversion = "1"\nprograms = ["own"]\nlicenses = ["LICENSE"]\n'
    (directory / "recipes/own.toml").write_text(f"{head}{extra}\n[source]\n{source}\n")
    return Sources(Project.load(directory), "own")


@pytest.fixture
def tiny_source(tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/CMakeLists.txt").write_text("old\n")
    return tmp_path / "tree"


def test_an_archive_must_match_its_pin(tiny_source, tmp_path):
    with tarfile.open(tmp_path / "source.tar.gz", "w:gz") as archive:
        archive.add(tiny_source, "top")
    url, digest = (tmp_path / "source.tar.gz").as_uri(), hashlib.sha256((tmp_path / "source.tar.gz").read_bytes())

    tree = own_recipe(tmp_path, f'url = "{url}"\nsha256 = "{digest.hexdigest()}"').tree(SILENT)

    assert (tree / "CMakeLists.txt").read_text() == "old\n"
    with pytest.raises(IntegrityError, match="not the pinned"):
        own_recipe(tmp_path, f'url = "{url}"\nsha256 = "{"0" * 64}"').tree(SILENT)


def test_patches_and_edits_change_the_inputs_and_leave_the_original(tiny_source, tmp_path):
    plain = own_recipe(tmp_path, 'path = "../tree"')
    (tmp_path / "recipes/fix.patch").write_text("--- a/CMakeLists.txt\n+++ b/CMakeLists.txt\n@@ -1 +1 @@\n-old\n+new\n")
    patched = own_recipe(tmp_path, 'path = "../tree"', 'patches = ["fix.patch"]')

    assert (patched.tree(SILENT) / "CMakeLists.txt").read_text() == "new\n"
    assert (
        (plain.tree(SILENT) / "CMakeLists.txt").read_text() == (tiny_source / "CMakeLists.txt").read_text() == "old\n"
    )

    (tiny_source / "CMakeLists.txt").write_text("edited\n")
    edited = own_recipe(tmp_path, 'path = "../tree"', 'patches = ["fix.patch"]')
    assert edited.inputs.source != plain.inputs.source
    with pytest.raises(BuildError, match="does not apply"):
        edited.tree(SILENT)


def test_another_revision_can_be_tried_and_then_pinned(tiny_source, tmp_path):
    first = engines.commit_all(tiny_source)
    (tiny_source / "CMakeLists.txt").write_text("newer\n")
    second = engines.commit_all(tiny_source)
    own_recipe(tmp_path, f'# a comment\ngit = "{tiny_source}"\ncommit = "{first}"')

    project = Project.load(tmp_path)
    project = project.changing("own", recipe_changes(project, "own", second, []))
    assert (Sources(project, "own").tree(SILENT) / "CMakeLists.txt").read_text() == "newer\n"
    assert vk_json("bump", "--project", tmp_path)[0]["changed"]
    recipe = Project.load(tmp_path).recipe("own")
    assert (recipe.source.commit, recipe.revision) == (second, 2)
    assert "# a comment" in (tmp_path / "recipes/own.toml").read_text()
    assert "up to date" in vk("bump", "--project", tmp_path).stdout
    assert "held" in vk("bump", "qwentts").stdout


def test_bump_finds_the_newest_source_distribution(tiny_source, tmp_path):
    (tiny_source / "CMakeLists.txt").write_text("project(own VERSION 2.5.0)\n")
    (tmp_path / "index/own").mkdir(parents=True)
    with tarfile.open(tmp_path / "index/own/own-0.2.tar.gz", "w:gz") as archive:
        archive.add(tiny_source, "own-0.2")
    (tmp_path / "index/own/index.html").write_text('<a href="own-0.2.tar.gz">own-0.2.tar.gz</a>')
    own_recipe(tmp_path, f'pypi = "own"\nversion = "0.1"\nsha256 = "{"0" * 64}"')
    local = (tmp_path / "index").as_uri()

    vk(
        "bump",
        "--project",
        tmp_path,
        env={"PIP_INDEX_URL": local, "PIP_EXTRA_INDEX_URL": local, "PIP_FIND_LINKS": local},
    )

    recipe = Project.load(tmp_path).recipe("own")
    assert (recipe.version, recipe.revision, recipe.source.version) == ("2.5.0", 1, "0.2")
    assert recipe.source.sha256 == hashlib.sha256((tmp_path / "index/own/own-0.2.tar.gz").read_bytes()).hexdigest()


def gate(module, kind="gpu", runtime=None, floor=None, **planned):
    variants, tree = Project.load().variants, read_files([(module, "lib/module.so")])
    part = Part(
        name="part", kind=kind, platform="linux/x86_64", key="0" * 32, runtime=runtime, requires=Requirements(**planned)
    )
    return (
        PartChecks(part, tree.binaries, tree, Linker(tree, [], variants.audit), variants, floor or Floor())
        .measured()
        .requires
    )


def library(tmp_path, source, *flags):
    return compile_c(tmp_path / "module.so", source, "-shared", "-fPIC", *flags)


def test_the_gate_passes_nothing_as_the_module_of_an_unknown_runtime():
    with pytest.raises(BuildError, match="cannot build or check parts for the runtime 'musa'"):
        gate(Path("/bin/true"), runtime="musa")


def test_the_gate_wants_the_targets_code_in_every_unit(tmp_path):
    both, one = releases.cuda_fatbin(tmp_path, "sm_75", "sm_86"), releases.cuda_fatbin(tmp_path, "sm_75")
    module = library(tmp_path, releases.embedding(".nv_fatbin", both, one))
    assert gate(module, runtime="cuda", cuda=["sm_75"]).cuda == ("sm_75", "sm_86")
    with pytest.raises(BuildError, match="sm_86 code in 1 of 2 units"):
        gate(module, runtime="cuda", cuda=["sm_86"])
    with pytest.raises(BuildError, match="holds no rocm device code"):
        gate(module, runtime="rocm", rocm=["gfx1030"])
    with pytest.raises(BuildError, match="holds cuda code, which belongs in a ggml module"):
        gate(module, kind="core")


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        ('void score(void) { __asm__("cpuid; vzeroupper"); }', [], "uses avx in score: vzeroupper"),
        (
            "extern char matmul_data[]; char *use(void) { return matmul_data; }",
            [],
            "undefined symbols, such as matmul_data",
        ),
        ("int x;", ["-Wl,-rpath,/build/bin:"], "absolute RPATH /build/bin"),
        ("int x;", ["-Wl,--no-as-needed", "-lgomp"], "links libgomp.so.1"),
        ("#include <pthread.h>\nvoid *f = pthread_create;", [], "needs glibc 2.34, and its toolchain promises 2.28"),
    ],
)
def test_the_gate_refuses(tmp_path, source, flags, message):
    with pytest.raises(BuildError, match=message):
        gate(library(tmp_path, source, *flags), kind="cpu", floor=Floor(glibc="2.28"))


def test_binaries_built_elsewhere_are_packed_proven_and_guarded(installed, best_level, home, tmp_path):
    tree = shutil.copytree(
        home / "engines/whisper/current/lib", tmp_path / "foreign", ignore=shutil.ignore_patterns("variantkit*")
    )
    vk("pack", "other@2.0", tree, "--out", tmp_path / "out")

    result = vk_json("install", "other", "--from", f"oci:{tmp_path / 'out'}")

    assert (result["cpu"], result["version"], result["proven"]) == (best_level, "2.0", True)
    assert result["programs"] == sorted(installed["programs"])
    assert "usage" in run(home / "engines/other/bin/whisper-cli", "--help").text
    need("shellcheck")
    run("shellcheck", "--shell=sh", home / "engines/other/run.sh")


def test_the_real_qwentts_wheels_are_packed_with_measured_needs(tmp_path):
    mac = vk_json("pack", "qwentts@0.5.0", engines.wheel("macosx_14_0_arm64"), "--out", tmp_path / "mac")["parts"]
    assert {part["name"] for part in mac} == {"core", "apple_m1", "metal"}
    old_mac = host_file(tmp_path / "mac.json", os="darwin", arch="aarch64", os_version="13.6")
    assert (
        "needs macOS 14.0"
        in vk("select", "qwentts", "--from", f"oci:{tmp_path / 'mac'}", "--host", old_mac, status=3).stderr
    )

    linux = [engines.wheel("manylinux_2_39_x86_64"), "--out", tmp_path / "linux"]
    assert "libcublas.so.12" in vk("pack", "qwentts", *linux, status=1).stderr
    parts = {
        part["name"]: part
        for part in vk_json("pack", "qwentts", *linux, "--host-library", "libcu*", "--quick")["parts"]
    }
    assert "avx2" in parts["haswell"]["requires"]["cpu_flags"]
    assert "sm_120a" in parts["cuda12-sm75-sm86-sm90-sm120"]["requires"]["cuda"]
    no_gpu = [
        "--from",
        f"oci:{tmp_path / 'linux'}",
        "--host",
        host_file(tmp_path / "host.json", [*parts["haswell"]["requires"]["cpu_flags"], "abm"]),
    ]
    assert "cannot start without cuda12" in vk("select", "qwentts", *no_gpu, status=3).stderr


@pytest.mark.gpu_compile
def test_llamas_vulkan_part_is_built_and_selected(standin, tmp_path):
    vk("build", "llama", "--toolchain", "portable", "--gpu", "vulkan", "--out", KEPT / "gpu", env=standin[1])
    host = host_file(tmp_path / "host.json", vulkan={"devices": [{}]})
    assert vk_json("select", "llama", "--from", f"oci:{KEPT / 'gpu'}", "--host", host)["gpu_parts"] == ["vulkan"]
