"""The engine workflow's own commands, job by job, with only the registry between them."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from support import engines
from support.registry import PASSWORD, USER
from support.tools import KEPT, REPOSITORY, need, run, vk, vk_json

from variantkit.model.settings import Settings
from variantkit.oci.reference import open_repository

WORKFLOW = yaml.safe_load((REPOSITORY / ".github/workflows/engines.yml").read_text())
SMALL_MATRIX = '[matrix]\nengines = ["qwentts"]\nplatforms = ["linux/x86_64"]\ncpu = []\ngpu = []\n'


def runner_environment(directory):
    """A clean machine, but for the toolchain, which is slow to download."""
    (KEPT / "cache/toolchains").mkdir(parents=True, exist_ok=True)
    (directory / "cache").mkdir(parents=True)
    (directory / "cache/toolchains").symlink_to(KEPT / "cache/toolchains")
    places = {"VARIANTKIT_CACHE": directory / "cache", "VARIANTKIT_HOME": directory / "home"}
    return places | engines.ALLOW_LOCAL_SUBMODULES | {"CCACHE_DISABLE": "1"}


def run_job(name, fork, directory, context):
    """Runs the job's `run` steps in a fresh checkout and returns its outputs."""
    job, outputs = WORKFLOW["jobs"][name], directory / "outputs"
    shutil.copytree(fork, directory / "checkout")
    outputs.touch()
    base = runner_environment(directory) | {"GITHUB_OUTPUT": outputs}
    for step in (step for step in job["steps"] if "run" in step):
        assert "${{" not in step["run"], "values reach a script only through its environment"
        declared = WORKFLOW["env"] | job.get("env", {}) | step.get("env", {})
        env = {
            key: re.sub(r"\$\{\{ (\S+) \}\}", lambda found: context[found[1]], value) for key, value in declared.items()
        }
        script = f'PATH="{Path(sys.executable).parent}:$PATH"\n{step["run"]}'
        run("bash", "-eo", "pipefail", "-c", script, cwd=directory / "checkout", env=base | env)
    return {
        key: json.loads(value) for key, _, value in (line.partition("=") for line in outputs.read_text().splitlines())
    }


@pytest.mark.long
def test_the_workflow_gives_a_signed_portable_reproducible_release(repository, tmp_path):
    need("cosign", "jq")
    fork = engines.standin_project(tmp_path / "fork")
    run("cosign", "generate-key-pair", cwd=fork, env={"COSIGN_PASSWORD": "secret"})
    (fork / "variants.toml").write_text(f'registry = "{repository}"\npublic_key = "cosign.pub"\n{SMALL_MATRIX}')
    context = {
        "vars.REGISTRY": repository,
        "secrets.REGISTRY_USERNAME": USER,
        "secrets.REGISTRY_PASSWORD": PASSWORD,
        "secrets.COSIGN_PRIVATE_KEY": (fork / "cosign.key").read_text(),
        "secrets.COSIGN_PASSWORD": "secret",
        "matrix.engine": "qwentts",
    }

    plan = run_job("plan", fork, tmp_path / "plan", context)
    assert plan["engines"] == ["qwentts"]
    for number, job in enumerate(plan["matrix"]["include"]):
        run_job(
            "build", fork, tmp_path / f"build{number}", context | {f"matrix.{key}": value for key, value in job.items()}
        )
    for name in ("release", "verify"):
        run_job(name, fork, tmp_path / name, context)

    installed = tmp_path / "verify/home/engines/qwentts"
    assert run(installed / "run.sh", input="A").stdout.startswith("sum 65")
    report = vk_json("audit", installed / "current")
    assert (float(report["glibc"]) <= 2.28, report["libstdcxx"]) == (True, None)
    assert run_job("plan", fork, tmp_path / "second", context)["matrix"] == {"include": []}

    again = [
        "build",
        "qwentts",
        "--project",
        fork,
        "--toolchain",
        "portable",
        "--cpu",
        "x64",
        "--out",
        tmp_path / "again",
    ]
    vk(*again, env=runner_environment(tmp_path / "somewhere else") | {"TZ": "Asia/Tokyo"})
    rebuilt, published = (open_repository(each, Settings()) for each in (f"oci:{tmp_path / 'again'}", repository))
    assert rebuilt.find_release("qwentts").digest == published.find_release("qwentts").digest
