"""The workflows' own steps, job by job, in a repository that holds only recipes."""

import os
import re
import shutil

import pytest
import yaml
from support import engines
from support.actions import HOME, GitHub, workflow_file
from support.engines import commit_all, git
from support.registry import PASSWORD, USER, quay_like
from support.tools import KEPT, REPOSITORY, need, run, vk, vk_json

from variantkit.config.project import Project
from variantkit.model.install.settings import Settings
from variantkit.oci.connect import open_repository
from variantkit.repo.index import find_release

pytestmark = pytest.mark.long

SMALL_MATRIX = '[matrix]\nplatforms = ["linux/x86_64"]\ngpu = []\n'
LOGIN = {"REGISTRY_USERNAME": USER, "REGISTRY_PASSWORD": PASSWORD}
JOBS = ("plan", "build", "release", "verify", "promote")


def add_recipe(project, name, source):
    (project / "recipes").mkdir(parents=True, exist_ok=True)
    head = f'format = 1\nname = "{name}"\nversion = "1.0"\nprograms = ["own"]\nlicenses = ["CMakeLists.txt"]\n'
    (project / f"recipes/{name}.toml").write_text(f"{head}[source]\n{source}\n")


def broken_source(directory, reason):
    directory.mkdir(exist_ok=True)
    (directory / "CMakeLists.txt").write_text(f'message(FATAL_ERROR "{reason}")\n')
    return f'git = "{directory}"\ncommit = "{commit_all(directory)}"'


def signing_secrets(directory):
    need("cosign")
    run("cosign", "generate-key-pair", cwd=directory, env={"COSIGN_PASSWORD": "secret"})
    return {"COSIGN_PRIVATE_KEY": (directory / "cosign.key").read_text(), "COSIGN_PASSWORD": "secret"}


def commit_change(project, path, old, new):
    assert old in (project / path).read_text()
    (project / path).write_text((project / path).read_text().replace(old, new))
    commit_all(project)


def results_of(github, engine):
    return " ".join(github.results[f"{engine}/{job}"] for job in JOBS)


@pytest.fixture
def github(tmp_path):
    need("jq")
    return GitHub(tmp_path / "project", tmp_path / "runners")


@pytest.fixture
def quay(registry, github):
    with quay_like(registry) as running:
        github.variables["REGISTRY"] = f"http://{running.host}/org/workflow"
        yield running


@pytest.mark.usefixtures("quay")
@pytest.mark.builds
def test_users_get_a_release_only_once_it_is_verified(github, tmp_path):
    project, reference = engines.standin_project(github.project), github.variables["REGISTRY"]
    add_recipe(project, "broken", broken_source(tmp_path / "broken", "this engine does not build"))
    github.secrets = LOGIN | signing_secrets(tmp_path)
    shutil.copy(tmp_path / "cosign.pub", project)
    (project / "variants.toml").write_text(
        f'registry = "{reference}"\npublic_key = "cosign.pub"\n'
        f'{SMALL_MATRIX}engines = ["broken", "qwentts"]\ncpu = ["bad"]\n'
        '[cpu.x86_64]\nbad = { rank = 1, extends = "x64", cflags = ["-mno-such-flag"] }\n'
    )
    commit_all(project)
    recipe = Project.load(project).recipe("qwentts")
    first, second = (f"{recipe.version}-{recipe.revision + step}" for step in (0, 1))

    def installs(name):
        installed = vk_json("install", name, "--project", project)
        return f"{installed['version']}-{installed['revision']}"

    # One part fails, and the rest of its job is uploaded all the same.
    github.start("engines.yml", engines="qwentts.cpp")
    assert results_of(github, "qwentts") == "success failure failure skipped skipped", github.log
    assert "broken/plan" not in github.results

    # Nothing is left to build, and the engine that fails holds back no other.
    commit_change(project, "variants.toml", 'cpu = ["bad"]', "cpu = []")
    github.start("engines.yml", "push")
    assert results_of(github, "broken") == "success failure failure skipped skipped", github.log
    assert results_of(github, "qwentts") == "success skipped success success success", github.log
    assert installs("qwentts") == first
    check_portable_and_reproducible(project, reference, tmp_path)

    # The next release does not run on the runner that verifies it.
    commit_change(project, "recipes/qwentts.toml", f"revision = {recipe.revision}", f"revision = {recipe.revision + 1}")
    github.env = {"VARIANTKIT_RUNNER": "false"}
    github.start("engines.yml", engines="qwentts")
    assert results_of(github, "qwentts") == "success skipped success failure skipped", github.log
    assert installs("qwentts") == first

    github.env = {}
    github.start("engines.yml", engines="qwentts", channel="nightly")
    assert results_of(github, "qwentts") == "success skipped success success success", github.log
    assert (installs("qwentts"), installs("qwentts@nightly")) == (first, second)

    as_maintainer = github.secrets | {"VARIANTKIT_USERNAME": USER, "VARIANTKIT_PASSWORD": PASSWORD}
    vk(
        "yank",
        f"qwentts@{second}",
        reference,
        "--reason=slow",
        "--sign-key",
        tmp_path / "cosign.key",
        env=as_maintainer,
    )
    github.start("engines.yml", engines="qwentts")
    assert results_of(github, "qwentts") == "success skipped skipped skipped skipped", github.log


def check_portable_and_reproducible(project, reference, directory):
    assert vk("run", "qwentts", input="A").stdout.startswith("sum 65")
    report = vk_json("audit", f"{os.environ['VARIANTKIT_HOME']}/engines/qwentts/current")
    assert (float(report["glibc"]) <= 2.28, report["libstdcxx"]) == (True, None)

    cache, out = directory / "somewhere else", directory / "again"
    cache.mkdir()
    (cache / "toolchains").symlink_to(KEPT / "cache/toolchains")
    env = engines.ALLOW_LOCAL_SUBMODULES | {"VARIANTKIT_CACHE": cache, "CCACHE_DISABLE": "1", "TZ": "Asia/Tokyo"}
    vk("build", "qwentts", "--project", project, "--toolchain", "portable", "--cpu", "x64", "--out", out, env=env)
    rebuilt, published = (open_repository(each, Settings()) for each in (f"oci:{out}", reference))
    assert find_release(rebuilt, "qwentts").digest == find_release(published, "qwentts").digest


def test_a_missing_setting_is_named_before_anything_is_built(github, tmp_path):
    add_recipe(github.project, "own", broken_source(tmp_path / "own", "never built"))
    (github.project / "variants.toml").write_text(f'{SMALL_MATRIX}engines = ["own"]\n')
    commit_all(github.project)

    def complaint(**inputs):
        results = github.start("engines.yml", **inputs)
        assert "failure" in results.values()
        assert results.get("own/build", "skipped") == "skipped"
        return github.log

    assert "::error::Nothing was published. Set the variable REGISTRY" in complaint(event="push")
    github.variables["REGISTRY"] = f"oci:{tmp_path / 'repository'}"
    assert "Set the secrets REGISTRY_USERNAME" in complaint()
    github.secrets = LOGIN
    assert "Did you mean 'own'?" in complaint(engines="whisper, owm")
    assert f"A keyless signature would name {HOME}" in complaint()
    github.secrets = LOGIN | signing_secrets(tmp_path) | {"COSIGN_PASSWORD": "wrong"}
    assert "does not open COSIGN_PRIVATE_KEY" in complaint()
    github.secrets, github.repository = LOGIN | {"COSIGN_PRIVATE_KEY": "", "COSIGN_PASSWORD": "secret"}, HOME
    assert "COSIGN_PRIVATE_KEY is empty" in complaint()
    github.secrets = LOGIN
    assert "cannot name a channel" in complaint(channel="v2")


@pytest.mark.builds
def test_the_bump_proposes_and_rehearses_the_pins_that_moved_though_a_source_failed(github, tmp_path):
    project = github.project
    add_recipe(project, "absent", f'git = "{tmp_path / "nowhere"}"\ncommit = "{"0" * 40}"')
    add_recipe(project, "own", broken_source(tmp_path / "own", "the old source"))
    broken_source(tmp_path / "own", "the new source")
    (project / "variants.toml").write_text(f'{SMALL_MATRIX}engines = ["absent", "own"]\ncpu = []\n')
    (project / "build/toolchains").mkdir(parents=True)
    (project / "build/toolchains/portable.toml").write_text(
        'format = 1\nname = "portable"\n[platforms."linux/x86_64"]\nrunner = "own"\ncc = "cc"\ncxx = "c++"\n'
    )
    commit_all(project)
    (tmp_path / "gh").write_text(f'#!/bin/sh\necho "$@" >> "{tmp_path}/gh.log"\n')
    (tmp_path / "gh").chmod(0o755)
    github.env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    results = github.start("bump.yml")

    expected = {"bump": "failure", "own/list": "success", "own/rehearse": "failure", "rehearse": "failure"}
    assert results == expected | {"report": "success"}, github.log
    assert "the new source" in github.log
    assert git(project, "diff", "--name-only", "HEAD", "new-pins") == "recipes/own.toml"
    calls = (tmp_path / "gh.log").read_text()
    assert "pr create --head new-pins" in calls
    assert f"statuses/{git(project, 'rev-parse', 'new-pins')} -f context=rehearsal -f state=failure" in calls


def test_the_documented_callers_suit_the_workflows_that_they_call():
    examples = re.findall(r"(?s)```yaml\n(.*?)```", (REPOSITORY / "docs/how-to/ci-matrix.md").read_text())
    calls = [job for text in examples for job in yaml.safe_load(text)["jobs"].values()]
    assert calls
    for call in calls:
        called = workflow_file(re.fullmatch(rf"{HOME}/\.github/workflows/(.+)@.+", call["uses"])[1])
        interface = called["on"]["workflow_call"] or {}
        assert call.get("with", {}).keys() == interface.get("inputs", {}).keys()
        assert call.get("secrets", {}).keys() == interface.get("secrets", {}).keys()
        asked = {pair for job in called["jobs"].values() for pair in job.get("permissions", {}).items()}
        assert asked == set(call["permissions"].items())
