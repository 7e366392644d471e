"""ROCm fetched as wheels, from a loopback index whose stand-ins have AMD's layout."""

import shutil
import socket
import time

import pytest
from support import engines, rocm_layouts
from support.hosts import host_file, rocm
from support.tools import run, vk, vk_json

from variantkit.config.project import Project

pytestmark = pytest.mark.long

INDEX = "VARIANTKIT_VENDOR_INDEX"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    index = tmp_path_factory.mktemp("index")
    return index, rocm_layouts.wheels(index, tmp_path_factory.mktemp("wheels"))


@pytest.fixture
def index(wheels, monkeypatch):
    with rocm_layouts.served(wheels[0]) as server:
        monkeypatch.setenv(INDEX, server.url)
        yield server


@pytest.mark.builds
def test_install_fetches_rocm_for_one_gpu_and_then_needs_none_of_it(wheels, index, standin, home, tmp_path):
    project = rocm_layouts.amd_toolchain(engines.standin_project(tmp_path / "project"), wheels[1])
    arguments = ["qwentts", "--project", project, "--toolchain", "amd"]
    # The CPU's parts come from the cache that is kept between runs.
    vk("build", *arguments, "--cpu", "x64", "--quick", "--out", tmp_path / "cache/parts", env=standin[1])
    host = host_file(tmp_path / "host.json", ["sse", "sse2"], rocm=rocm("gfx1032"))

    result = vk_json("install", *arguments, "--gpu", "rocm", "--host", host, env=engines.ALLOW_LOCAL_SUBMODULES)

    assert result["gpu_parts"] == ["rocm-gfx1030"]
    fetched = [path.split("/")[1].removeprefix("rocm-sdk-") for path in index.asked if path.endswith(".whl")]
    assert sorted(fetched) == ["core", "devel", "device-gfx1030", "libraries"]
    shutil.rmtree(tmp_path / "cache")
    installed = home / "engines/qwentts/current"
    assert [pack.name for pack in (installed / ".kpack").iterdir()] == ["blas_lib_gfx1030.kpack"]
    assert (installed / "lib/rocblas/library/TensileLibrary_lazy_gfx1030.dat").is_file()
    assert (installed / "lib/librocm_sysdeps_z.so.1").is_file()
    assert (installed / "licenses/libamdhip64.so.7/LICENSE.md").is_file()
    assert "backend: ROCm0" in run(installed / "run.sh", input="A").stderr


def test_portable_pins_every_wheel_that_a_release_needs():
    project = Project.load()
    tools = project.toolchain("portable").runtimes["rocm"]
    targets = project.variants.runtimes["rocm"].listed_targets
    wanted = [*tools.wheels, *(each.replace("{target}", gfx) for each in tools.target_wheels for gfx in targets)]
    assert {name.partition("-py3")[0] for name in tools.sha256} == {
        requirement.replace("-", "_").replace("==", "-") for requirement in wanted
    }


@pytest.mark.usefixtures("index")
def test_a_mirror_with_other_bytes_is_refused(tmp_path):
    done = vk("toolchain", "portable", "--gpu", "rocm", status=None)
    assert done.returncode
    assert "should have sha256:" in " ".join(done.stderr.split())
    assert not list((tmp_path / "cache").rglob("*.so*"))


def test_a_wheel_with_no_digest_is_not_downloaded(index, tmp_path):
    done = vk("toolchain", "amd", "--project", rocm_layouts.amd_toolchain(tmp_path, {}), "--gpu", "rocm", status=1)
    assert "SHA-256" in done.stderr
    assert not [path for path in index.asked if path.endswith(".whl")]


def test_an_index_out_of_reach_fails_at_once_and_says_what_to_do():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {INDEX: f"http://user:secret@127.0.0.1:{closed.getsockname()[1]}/"}
        started = time.monotonic()
        done = vk("toolchain", "portable", "--gpu", "rocm", env=env, status=1)
    assert time.monotonic() - started < 30
    said = " ".join(done.stderr.split())
    assert "at 127.0.0.1 could not be asked" in said
    assert INDEX in said
    assert "secret" not in said
