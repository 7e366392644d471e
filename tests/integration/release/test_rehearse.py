"""`rehearse` finds in seconds what would have stopped a matrix job."""

import asyncio
import contextlib
import itertools
import shutil
from pathlib import Path

import pytest
import rattler
from rattler.exceptions import SolverError
from support import channels, engines, toolkits
from support.tools import BUILD_CACHE, REPOSITORY, need, run, vk, vk_json

from variantkit.builder.rehearsal import check_levels, enabled_flags
from variantkit.config.project import Project
from variantkit.errors import BuildError
from variantkit.install.built_parts import cache_builders
from variantkit.reporter import SILENT

pytestmark = pytest.mark.long

AVX512_WITH_F = ("avx512cd", "avx512vl", "avx512dq", "avx512bw")
X86 = ["--platform", "linux/x86_64"]
TOOLCHAIN = """
format = 1
name = "own"
platforms."linux/x86_64" = { runner = "small", cc = "cc", cxx = "c++" }
platforms."darwin/aarch64" = { runner = "mac", cc = "clang", cxx = "clang++" }
runtimes.cuda = { runners = { "linux/x86_64" = ["self-hosted", "large"] } }
"""
VARIANTS = """
format = 1
matrix = { engines = ["own"], gpu = ["cuda12-sm75"] }
runtimes.cuda.sample_source = "code.c"
"""
RECIPE = """
format = 1
name = "own"
version = "1"
programs = ["qwen-tts"]
licenses = ["LICENSE"]
runtimes = ["cuda"]
source.path = "../engine"
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """With a copy of the stand-in engine and a CUDA toolkit, both to be spoilt."""
    source = Path(engines.standin_source().rpartition("@")[0])
    shutil.copytree(source, tmp_path / "engine", ignore=shutil.ignore_patterns(".git"))
    for name, text in {"build/toolchains/own": TOOLCHAIN, "variants": VARIANTS, "recipes/own": RECIPE}.items():
        toolkits.text(tmp_path / f"{name}.toml", text)
    monkeypatch.setenv("CUDACXX", str(toolkits.cuda(tmp_path / "cuda")["CUDACXX"]))
    return tmp_path


def append(file, text):
    file.write_text(f"{file.read_text()}\n{text}\n")


def rehearse(project, *arguments, status):
    report = vk_json("rehearse", "--project", project, "--toolchain", "own", *arguments, status=status)
    return {job["name"].removeprefix("own "): job for job in report["jobs"]}


def check_pinned_levels(project, platform, monkeypatch):
    """The step alone, since a mirror may hold the cross compiler and not the runner's own."""
    monkeypatch.setenv("VARIANTKIT_CACHE", BUILD_CACHE["VARIANTKIT_CACHE"])
    (builder,) = cache_builders(project, "whisper", "portable", platform, SILENT)
    builder.toolchain.provision(None, SILENT)
    check_levels(builder, builder.toolchain.planner(builder.sources.inputs, []).cpus())


def test_the_solver_can_read_every_pinned_package():
    portable = Project.load().toolchain("portable")
    for platform, toolkit in itertools.product(portable.platforms, [None, *portable.runtimes]):
        for spec in portable.packages(platform, toolkit).conda:
            with contextlib.suppress(SolverError):  # there is no channel to find it in
                asyncio.run(rattler.solve([], [spec]))


def test_the_list_is_a_ci_matrix(project):
    listed = vk_json("rehearse", "--project", project, "--toolchain", "own", "--list")["include"]
    assert [(job["engine"], job["platform"], job["toolkit"], job["runner"]) for job in listed] == [
        ("own", "linux/x86_64", "none", "small"),
        ("own", "linux/x86_64", "cuda", ["self-hosted", "large"]),
        ("own", "darwin/aarch64", "none", "mac"),
    ]
    assert (
        "linux/x86_64 cuda" in vk("rehearse", "--project", project, "--toolchain", "own", "--gpu", "x", status=2).text
    )


def test_a_level_beyond_its_flags_and_a_library_with_no_licence_both_fail(project):
    append(project / "variants.toml", 'cpu.x86_64.sandybridge.cflags = ["-mfma"]')
    (project / "cuda/EULA.txt").unlink()

    jobs = rehearse(project, status=1)

    assert "sandybridge turns on fma," in jobs["linux/x86_64 cpu"]["reason"]
    assert jobs["linux/x86_64 cpu"]["reason"].count("turns on") == 1
    assert "No licence was found" in jobs["linux/x86_64 cuda"]["reason"]
    assert [job["result"] for job in jobs.values()] == ["failed", "failed", "not rehearsed"]


def test_a_header_that_is_missing_outside_the_sample_fails(project):
    append(project / "engine/gpu/device.c", "#include <not_in_the_toolkit.h>")
    (job,) = rehearse(project, "--gpu", "cuda", status=1).values()
    assert job["stopped_at"] == "headers"
    assert "not_in_the_toolkit.h" in job["reason"]


def test_a_build_names_the_header_that_its_toolkit_lacks(project):
    append(project / "engine/ggml/include/ggml.h", "#include <not_in_the_toolkit.h>")
    done = vk("build", "own", "--project", project, "--parts", "cuda12-sm75", "--out", project / "out", status=1)
    assert "hint: The toolchain lacks not_in_the_toolkit.h" in done.stderr


def test_what_cannot_run_here_fails_only_if_it_was_asked_for_exactly(project):
    mac = ["--platform", "darwin/aarch64"]
    assert rehearse(project, *mac, status=0)["darwin/aarch64 cpu"]["result"] == "not rehearsed"
    assert rehearse(project, *mac, "--gpu", "none", status=1)["darwin/aarch64 cpu"]["result"] == "failed"


def test_packages_are_solved_for_the_runners_platform(project):
    """The channel has its compiler for x86-64 alone."""
    env = channels.channel(project / "channel")
    toolkits.text(project / "channel/osx-arm64/repodata.json", '{"packages": {}}')
    definition = TOOLCHAIN.replace('runner = "mac"', 'runner = "mac", packages = ["fetched-compiler"]')
    (project / "build/toolchains/own.toml").write_text(definition)
    arguments = ["rehearse", "--project", project, "--toolchain", "own", "--platform", "darwin/aarch64"]
    assert vk_json(*arguments, env=env, status=1)["jobs"][0]["stopped_at"] == "solve"

    shutil.copy(project / "channel/linux-64/repodata.json", project / "channel/osx-arm64")
    assert vk_json(*arguments, env=env)["jobs"][0]["passed_steps"] == ["solve"]


@pytest.mark.builds
def test_a_sample_goes_through_the_gate(project):
    (job,) = rehearse(project, *X86, "--gpu", "cuda", status=0).values()
    assert job["passed_steps"] == ["install", "vendor files", "configure", "headers", "sample cuda12-sm75"]

    append(project / "engine/gpu/code.c", 'void leak(void) { __asm__("vzeroupper"); }')
    (job,) = rehearse(project, *X86, "--gpu", "cuda", status=1).values()
    assert "uses avx in leak" in job["reason"]


@pytest.mark.parametrize(
    ("platform", "target"),
    [("linux/x86_64", "x86_64-linux"), ("linux/aarch64", "aarch64-linux"), ("darwin/aarch64", "arm64-apple-macos13.3")],
)
def test_under_clang_no_level_turns_on_more_than_its_flags(platform, target):
    need("clang-19")
    variants = Project.load().variants
    for name, level in variants.levels(platform).items():
        flags = {*variants.platforms[platform].baseline, *variants.level_flags(platform, name)}
        options = [switch.cflag for switch in variants.cpu_switches.values() if switch.flag in flags]
        options += [f"-march={level.march}"] if level.march else []
        macros = run("clang-19", f"--target={target}", *options, "-dM", "-E", "-x", "c", "/dev/null").stdout
        assert enabled_flags(macros) <= flags, name
        # ggml adds the rest of AVX-512's first set by itself.
        assert set(level.flags) - enabled_flags(macros) <= set(AVX512_WITH_F), name


@pytest.mark.gpu_compile
@pytest.mark.parametrize("platform", ["linux/x86_64", "linux/aarch64"])
def test_under_the_pinned_gcc_no_level_turns_on_more_than_its_flags(platform, monkeypatch):
    check_pinned_levels(Project.load(), platform, monkeypatch)


@pytest.mark.gpu_compile
def test_the_pinned_gcc_is_caught_turning_on_sve2_with_sme(tmp_path, monkeypatch):
    (tmp_path / "variants.toml").write_text('format = 1\ncpu.aarch64."armv9.2_1".extends = "armv8.6_1"\n')
    with pytest.raises(BuildError, match=r"armv9\.2_1 turns on sve2,"):
        check_pinned_levels(Project.load(tmp_path), "linux/aarch64", monkeypatch)


@pytest.mark.gpu_compile
def test_llama_is_caught_without_nvmls_header(standin, tmp_path):
    portable = (REPOSITORY / "build/toolchains/portable.toml").read_text()
    toolkits.text(tmp_path / "build/toolchains/portable.toml", portable.replace(' "cuda-nvml-dev=12.9.79",', ""))
    (tmp_path / "recipes").mkdir()
    said = vk("rehearse", "llama", *X86, "--gpu", "cuda", "--project", tmp_path, env=standin[1], status=1).stderr
    assert "nvml.h: No such file" in said
