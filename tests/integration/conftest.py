import pytest
from support import engines, releases
from support.github import loopback_github
from support.hub import loopback_hub
from support.registry import docker_registry, quay_like
from support.tools import BUILD_CACHE, KEPT, need, run, unavailable, vk, vk_json

from variantkit.config.project import Project
from variantkit.host.detect import detect
from variantkit.system.machine import own_platform


@pytest.fixture(scope="session", autouse=True)
def _on_x86_linux():
    if own_platform() != "linux/x86_64":
        unavailable("x86-64 Linux")
    need("cc", "c++")


@pytest.fixture(scope="session")
def best_level():
    return Project.load().variants.fitting_levels("linux/x86_64", detect().cpu.flags)[-1]


@pytest.fixture(scope="session")
def whisper_parts(tmp_path_factory, best_level):
    """A layout with whisper's core and a few levels, built for real."""
    levels = f"x64,sse42,sandybridge,{best_level}"
    # Into the layout that `install --from source` uses, so that it need not compile them again.
    built = KEPT / "cache" / "parts"
    done = vk("build", "whisper", "--cpu", levels, "--quick", "--out", built, env=BUILD_CACHE)
    assert "compile hints" not in done.stderr
    assert "was built without" not in done.stderr
    copy = tmp_path_factory.mktemp("whisper") / "layout"
    vk("mirror", f"oci:{built}", f"oci:{copy}", "--engine", "whisper", env=BUILD_CACHE)
    return copy


@pytest.fixture
def release(whisper_parts, tmp_path):
    return releases.Variation(whisper_parts, tmp_path / "layout")


@pytest.fixture
def launcher(home):
    return home / "engines/whisper/run.sh"


@pytest.fixture
def installed(whisper_parts):
    return vk_json("install", "whisper", "--from", f"oci:{whisper_parts}")


@pytest.fixture(scope="session")
def standin(tmp_path_factory):
    """Arguments and environment that make `qwentts` mean the stand-in source."""
    project = engines.standin_project(tmp_path_factory.mktemp("standin"))
    return ["--project", project], BUILD_CACHE | engines.ALLOW_LOCAL_SUBMODULES


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with docker_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def repository(registry, request, monkeypatch):
    """An empty repository, with the environment set up to log in to it."""
    for name, value in registry.env.items():
        monkeypatch.setenv(name, value)
    return f"{registry.host}/org/r{abs(hash(request.node.nodeid))}"


@pytest.fixture
def quay(registry, repository):
    with quay_like(registry) as proxy:
        proxy.ref = f"http://{proxy.host}/{repository.partition('/')[2]}"
        yield proxy


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    need("cosign")
    directory = tmp_path_factory.mktemp("keys")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COSIGN_PASSWORD", "")
        for name in ("right", "wrong"):
            run("cosign", "generate-key-pair", "--output-key-prefix", directory / name)
        yield directory


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Commands, and the API in this process, use it and a cache of their own."""
    with loopback_hub(tmp_path / "hf") as running:
        for name, value in running.env.items():
            monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name, raising=False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(running.cache / "hub"))
        monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(running.cache / "token"))
        yield running


@pytest.fixture
def github(monkeypatch):
    with loopback_github() as running:
        monkeypatch.setenv("VARIANTKIT_GITHUB_API", running.env["VARIANTKIT_GITHUB_API"])
        yield running


@pytest.fixture
def whisper_hub(hub):
    """The converted whisper-tiny stands in for the listed `base.en` and `small`."""
    hub.files |= {f"ggerganov/whisper.cpp/ggml-{name}.bin": engines.model("whisper") for name in ("base.en", "small")}
    return hub
