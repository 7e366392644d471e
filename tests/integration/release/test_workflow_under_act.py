"""engines.yml under `act`, which reads workflows as GitHub does, with action.yml and a real registry."""

import json
import shutil

import pytest
from support import engines
from support.engines import commit_all
from support.registry import PASSWORD, USER, quay_like
from support.tools import KEPT, REPOSITORY, need, run, vk, vk_json

pytestmark = pytest.mark.builds

# act cannot download other people's actions here, so these do their work. By name: their inputs, and a script.
STAND_INS = {
    "actions/checkout@v5": (
        ("path", "repository", "ref", "persist-credentials"),
        'cp -a "$CHECKOUTS/${{ inputs.path }}" "$GITHUB_WORKSPACE"',
    ),
    "mamba-org/setup-micromamba@v2": (
        ("environment-name", "create-args", "condarc", "init-shell"),
        """[ -d "$MAMBA_ROOT_PREFIX/envs/${{ inputs.environment-name }}" ] ||
        micromamba create -qy -c conda-forge -n ${{ inputs.environment-name }} ${{ inputs.create-args }}""",
    ),
    "sigstore/cosign-installer@v4.1.2": ((), "cosign version"),
}


def stand_in_options(folder):
    for number, (name, (inputs, script)) in enumerate(STAND_INS.items()):
        steps = [{"shell": "bash", "working-directory": ".", "run": script}]
        action = {"name": name, "inputs": {each: {} for each in inputs}, "runs": {"using": "composite", "steps": steps}}
        (folder / str(number)).mkdir(parents=True)
        (folder / str(number) / "action.yml").write_text(json.dumps(action))
        yield f"--local-repository={name}={folder / str(number)}"


def test_a_release_is_built_signed_verified_and_promoted(registry, tmp_path):
    need("micromamba", "cosign", "jq")
    if not (KEPT / "act").exists():
        run("micromamba", "create", "-qy", "-c", "conda-forge", "-p", KEPT / "act", "act=0.2.87")
    project, own = engines.standin_project(tmp_path / "project"), tmp_path / "variantkit"
    shutil.copytree(REPOSITORY, own, symlinks=True, ignore=shutil.ignore_patterns(".venv", ".git", "out", ".*_cache"))
    shutil.copytree(REPOSITORY / ".github", project / ".github")
    run("cosign", "generate-key-pair", cwd=tmp_path, env={"COSIGN_PASSWORD": "secret"})
    shutil.copy(tmp_path / "cosign.pub", project)
    secrets = {"REGISTRY_USERNAME": USER, "REGISTRY_PASSWORD": PASSWORD, "COSIGN_PASSWORD": "secret"}
    secrets["COSIGN_PRIVATE_KEY"] = (tmp_path / "cosign.key").read_text()
    (KEPT / "cache/toolchains").mkdir(parents=True, exist_ok=True)
    (tmp_path / "runner").mkdir()
    (tmp_path / "runner/toolchains").symlink_to(KEPT / "cache/toolchains")
    env = {"CHECKOUTS": tmp_path, "MAMBA_ROOT_PREFIX": KEPT / "act/mamba", "VARIANTKIT_CACHE": tmp_path / "runner"}

    with quay_like(registry) as quay:
        reference = f"http://{quay.host}/org/act"
        matrix = '[matrix]\nplatforms = ["linux/x86_64"]\ngpu = []\ncpu = []\nengines = ["qwentts"]\n'
        (project / "variants.toml").write_text(f'registry = "{reference}"\npublic_key = "cosign.pub"\n{matrix}')
        commit_all(project)
        done = run(
            *(KEPT / "act/bin/act", "workflow_dispatch", "-W", ".github/workflows/engines.yml"),
            *("-P", "ubuntu-24.04=-self-hosted", "--container-daemon-socket", "-", "--no-cache-server"),
            *("--no-skip-checkout", "--action-cache-path", tmp_path / "act", "--var", f"REGISTRY={reference}"),
            *(f"--secret={name}" for name in secrets),
            *stand_in_options(tmp_path / "actions"),
            cwd=project,
            env=engines.ALLOW_LOCAL_SUBMODULES | env | secrets | {"ACT_DISABLE_VERSION_CHECK": "1"},
        )
        vk_json("install", "qwentts", "--project", project)

    assert done.text.count("Job succeeded") >= len(("list", "plan", "build", "release", "verify", "promote"))
    assert PASSWORD not in done.text
    assert vk("run", "qwentts", input="A").stdout.startswith("sum 65")
