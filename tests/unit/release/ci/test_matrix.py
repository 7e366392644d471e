"""What `[matrix]` means, and how its parts are shared out among jobs."""

import json
from collections import Counter
from dataclasses import asdict

import pytest
from support.tools import REPOSITORY

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.model.host import Host
from variantkit.release.ci.jobs import plan_jobs
from variantkit.release.ci.matrix import MatrixOptions, plan_matrix
from variantkit.release.ci.matrix_table import definition_of, release_parts
from variantkit.release.ci.rehearse import job_kinds
from variantkit.reporter import SILENT

X86 = 'platforms = ["linux/x86_64"]\n'


def project_with(directory, matrix="", rest=""):
    (directory / "variants.toml").write_text(f"[matrix]\n{matrix}\n{rest}")
    return Project.load(directory)


def own_recipe(directory, name, old="", new=""):
    (directory / "recipes").mkdir(exist_ok=True)
    text = (REPOSITORY / "recipes/whisper.toml").read_text("utf-8").replace('"whisper"', f'"{name}"')
    (directory / f"recipes/{name}.toml").write_text(text.replace('aliases = ["whisper.cpp"]', "").replace(old, new))


def own_toolchain(directory, table, line):
    (directory / "build/toolchains").mkdir(parents=True)
    text = (REPOSITORY / "build/toolchains/portable.toml").read_text("utf-8")
    (directory / "build/toolchains/portable.toml").write_text(text.replace(f"[{table}]\n", f"[{table}]\n{line}\n"))


def plan(project, *engines, **options):
    return plan_matrix(project, MatrixOptions(engines, registry="source", **options), SILENT)


def names(project, engine="whisper", platform="linux/x86_64"):
    return {each.part.name for each in release_parts(project, engine, "portable") if each.part.platform == platform}


def test_each_engine_builds_all_its_own_parts_once_and_no_cpu_part_in_a_gpu_job():
    project = Project.load()
    jobs = plan(project).jobs
    for engine in project.engines():
        parts = {(each.part.platform, each.part.name): each.part for each in release_parts(project, engine, "portable")}
        if page := parts.pop(("any", "page"), None):
            parts["linux/x86_64", "page"] = page
        built = [(job, name) for job in jobs if job.engine == engine for name in job.parts.split(",")]
        assert sorted((job.platform, name) for job, name in built) == sorted(parts)
        assert all((parts[job.platform, name].runtime or "none") == job.gpu for job, name in built)
        assert "cuda12-runtime" in {name for _, name in built}
    assert not any(job.container for job in jobs)


def test_a_targets_data_is_built_with_its_module_and_large_jobs_free_the_disk():
    jobs = plan(Project.load(), "whisper").jobs
    for job in (job for job in jobs if job.gpu == "rocm"):
        targets = Counter(name.partition("-gfx")[2] for name in job.parts.split(",") if "-gfx" in name)
        assert set(targets.values()) == {2}
        assert job.free_disk
    assert not any(job.free_disk for job in jobs if job.gpu in ("none", "metal"))


def test_one_missing_part_is_one_job():
    project = Project.load()
    missing = [each for each in release_parts(project, "whisper", "portable") if each.part.name == "cuda12-sm87"]
    (job,) = plan_jobs(definition_of(project, "portable"), "portable", {"whisper": missing, "llama": []})
    assert (job.parts, job.runner, job.toolkit) == ("cuda12-sm87", "ubuntu-24.04-arm", "cuda12-tegra")


@pytest.mark.parametrize(
    ("matrix", "advice"),
    [
        ('cpu = ["haswel"]', "line 2: matrix.cpu.0: 'haswel' is not a CPU level. Did you mean 'haswell'?"),
        ('cpu = ["avx2"]', "The first level with it is 'haswell'"),
        (X86 + 'cpu = ["apple_m1"]', "exists only on darwin/aarch64"),
        ('gpu = ["vulcan"]', "Did you mean 'vulkan'?"),
        ('gpu = ["cuda12-sm68"]', "Did you mean 'cuda12-sm"),
        ('gpu = ["cuda11"]', "'cuda11' is not a GPU runtime or part"),
        ('gpu = ["auto"]', "'auto' is not a GPU runtime or part"),
        (X86 + 'gpu = ["metal"]', "exists only on darwin/aarch64"),
        ('engines = ["plain"]\ngpu = ["sycl"]', "No engine of the matrix has sycl"),
        ('platforms = ["linux/x86"]', "Did you mean 'linux/x86_64'?"),
        ('platforms = ["darwin/x86_64"]', "not a platform of the toolchain"),
        ('engines = ["wisper"]', "Did you mean 'whisper'?"),
        ('exclude = [{ engine = "lama" }]', "Did you mean 'llama'?"),
        ('exclude = [{ platform = "linux/arch64" }]', "Did you mean 'linux/aarch64'?"),
        ('exclude = [{ part = "cuda12-al" }]', "Did you mean 'cuda12-all'?"),
        ('exclude = [{ part = "rocm", platform = "linux/aarch64" }]', "exists only on linux/x86_64"),
        ('exclude = [{ part = "rocm", engine = "plain" }]', "plain has no rocm"),
        ('exclude = [{ part = "x64" }]', "Every install needs 'x64'"),
        ('exclude = [{ part = "core" }]', "Every install needs 'core'"),
        ("exclude = [{}]", "at least one of engine, platform and part"),
        ('exclude = [{ parts = "rocm" }]', "Did you mean 'part'?"),
    ],
)
def test_a_name_that_matches_nothing_is_refused(tmp_path, matrix, advice):
    own_recipe(tmp_path, "plain", 'runtimes = ["cuda", "rocm", "vulkan", "metal", "sycl"]')
    with pytest.raises(InputError) as refusal:
        release_parts(project_with(tmp_path, matrix), "whisper", "portable")
    assert advice in refusal.value.message


def test_mistakes_are_reported_together(tmp_path):
    matrix = 'platforms = ["linux/x86_64", "linux/arm"]\ncpu = ["haswel", "armv8.2_1"]\ngpu = ["vulcan"]'
    with pytest.raises(InputError, match="has 3 faults"):
        plan(project_with(tmp_path, matrix))


def test_a_rebuild_names_a_part_of_the_recipe(tmp_path):
    sound = '"linux/aarch64/core" = 2, zen4 = 1, rocm-runtime = 1'
    own_recipe(tmp_path, "own", "[source]", f"rebuilds = {{ {sound} }}\n[source]")
    assert release_parts(project_with(tmp_path, X86 + "cpu = []"), "own", "portable")

    own_recipe(tmp_path, "own", "[source]", 'rebuilds = { haswel = 1, "linux/aarch64/zen4" = 1 }\n[source]')
    with pytest.raises(InputError, match="has 2 faults") as refusal:
        release_parts(project_with(tmp_path), "own", "portable")
    assert "rebuilds.haswel: not a part of own. Did you mean 'haswell'?" in refusal.value.message


def test_the_command_lines_spellings_work(tmp_path):
    project = project_with(
        tmp_path,
        'engines = ["Whisper.cpp", "whisper"]\nplatforms = ["Linux/amd64", "linux/arm64"]\n'
        'cpu = ["Haswell", "sse4.2", "armv82_1"]\ngpu = ["VK", "8.6", "nvidia-sm_61", "none"]',
    )
    assert plan(project).engines == ["whisper"]
    gpus = {"vulkan", "cuda12-sm86", "cuda12-sm61", "cuda12-runtime"}
    assert names(project) == {"core", "x64", "sse42", "haswell"} | gpus
    assert names(project, platform="linux/aarch64") == {"core", "armv8.0_1", "armv8.2_1", "vulkan"}
    assert names(project_with(tmp_path, 'cpu = ["all"]')) == names(Project.load())


def test_an_exclusion_leaves_out_only_what_matches_all_its_keys(tmp_path):
    everything = Project.load()
    project = project_with(
        tmp_path,
        """exclude = [
          { engine = "whisper.cpp", part = "hip" },
          { part = "cuda12-all" },
          { platform = "linux/aarch64", part = "vulkan" },
          { engine = "llama", platform = "macos/arm64" },
          { engine = "llama", part = "zen4" },
          { engine = "qwentts" },
        ]""",
    )
    of_rocm = {name for name in names(everything) if name.startswith("roc")}
    assert "rocm-runtime" in of_rocm
    assert names(everything) - names(project) == {"cuda12-all", *of_rocm}
    assert names(everything) - names(project, "llama") == {"cuda12-all", "zen4"}
    assert names(everything, platform="linux/aarch64") - names(project, platform="linux/aarch64") == {"vulkan"}

    planned = plan(project)
    assert planned.engines == ["llama", "whisper"]
    assert [(each.engine, each.runner) for each in planned.verify] == [
        ("llama", "ubuntu-24.04"),
        ("llama", "ubuntu-24.04-arm"),
        ("llama", "ubuntu-24.04"),
        ("whisper", "ubuntu-24.04"),
        ("whisper", "ubuntu-24.04-arm"),
        ("whisper", "macos-26"),
        ("whisper", "ubuntu-24.04"),
    ]
    with pytest.raises(InputError, match="leaves nothing of qwentts"):
        plan(project, "qwentts")


@pytest.mark.parametrize(("labels", "runner"), [('["big"]', "big"), ('["big", "amd"]', ["big", "amd"])])
def test_a_toolkit_names_its_own_runners_and_keeps_its_keys(tmp_path, labels, runner):
    own_toolchain(tmp_path, "runtimes.vulkan", f'runners = {{ "linux/x86_64" = {labels} }}')
    project = project_with(tmp_path)

    jobs = plan(project, "whisper").jobs

    assert [(job.platform, job.gpu) for job in jobs if job.runner == runner] == [("linux/x86_64", "vulkan")]
    assert release_parts(project, "whisper", "portable") == release_parts(Project.load(), "whisper", "portable")


def test_a_part_that_outlasts_a_hosted_job_is_refused_and_each_way_out_works(tmp_path):
    slow = "[runtimes.cuda]\nminutes = 40"
    with pytest.raises(InputError, match=r"whisper: cuda12-all \(linux/x86_64\) takes about 360 minutes"):
        plan(project_with(tmp_path, rest=slow), "whisper")

    assert plan(project_with(tmp_path, 'exclude = [{ part = "cuda12-all" }]', slow), "whisper").jobs

    own_toolchain(tmp_path, "runtimes.cuda", 'runners = { "linux/x86_64" = ["self-hosted", "big"] }')
    (job,) = (job for job in plan(project_with(tmp_path, rest=slow), "whisper").jobs if "cuda12-all" in job.parts)
    assert job.timeout > job.minutes == 360


def many_engines(directory, count):
    engines = [f"engine{number}" for number in range(count)]
    for name in engines:
        own_recipe(directory, name)
    return project_with(directory, f"engines = {json.dumps(engines)}")


def test_75_engines_plan_within_githubs_limits(tmp_path):
    project = many_engines(tmp_path, 75)

    planned = plan(project)

    assert len(planned.engines) == 75
    assert max(job.minutes for job in planned.jobs) < 360
    part_count = len(release_parts(project, "engine0", "portable"))
    for engine in planned.engines:
        jobs = [job for job in planned.jobs if job.engine == engine]
        assert sum(len(job.parts.split(",")) for job in jobs) == part_count
        assert len(jobs) <= 256
        assert len(json.dumps(list(map(asdict, jobs))).encode("utf-16")) < 1_000_000


def test_engines_that_share_one_matrix_get_longer_jobs_until_no_length_will_do(tmp_path):
    project = many_engines(tmp_path, 24)
    dozen = [f"engine{number}" for number in range(12)]

    jobs = plan(project, *dozen, one_matrix=True).jobs

    assert len(jobs) <= 256 < len(plan(project, *dozen).jobs)
    assert max(job.minutes for job in jobs) < 360
    with pytest.raises(InputError, match="These 24 engines need") as refusal:
        plan(project, one_matrix=True)
    assert "one engine at a time" in refusal.value.hint


def test_a_page_is_rehearsed_on_the_platform_that_builds_it(tmp_path):
    project = project_with(tmp_path, 'platforms = ["linux/aarch64"]')
    [job] = [job for job in plan(project, "llama").jobs if "page" in job.parts.split(",")]
    [kind] = [kind for kind in job_kinds(project, ["llama"], "portable", None, None) if kind.parts_of("page")]
    assert (kind.platform, kind.runner) == (job.platform, job.runner)


def test_windows_is_built_on_linux_for_the_engines_that_are_known_to_build(tmp_path):
    own_recipe(tmp_path, "mine")
    planned = plan(project_with(tmp_path))
    jobs = [job for job in planned.jobs if job.platform == "windows/x86_64"]
    assert {(job.engine, job.gpu, job.runner) for job in jobs} == {
        (engine, gpu, "ubuntu-24.04") for engine in ("whisper", "llama") for gpu in ("none", "vulkan")
    }
    hosts = {each.platform: each.host for each in planned.verify}
    assert Host.model_validate_json(hosts.pop("windows/x86_64")).platform == "windows/x86_64"
    assert not any(hosts.values())
    assert "core" in names(project_with(tmp_path, 'platforms = ["windows/x86_64"]'), "mine", "windows/x86_64")
