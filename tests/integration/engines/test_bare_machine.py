"""A machine with Python and a variantkit wheel on its PATH, and nothing else: no compiler, CMake or conda."""

import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import engines
from support.tools import KEPT, REPOSITORY, need, run

from variantkit.net.package_index import pip_setting

pytestmark = pytest.mark.builds

NETWORK = re.compile(r"(?i)(https?|no)_proxy|SSL_CERT_\w+|REQUESTS_CA_BUNDLE|PIP_\w+")


@dataclass
class BareMachine:
    root: Path
    env: dict

    def variantkit(self, *arguments, home, status=0, **env):
        own = self.env | env | {"VARIANTKIT_HOME": home}
        return run(self.root / "bin/variantkit", *arguments, env=own, status=status)

    def transcribe(self, home, *extra, **env):
        return engines.transcribe(home / "engines/whisper/run.sh", *extra, env=self.env | env)


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    root = tmp_path_factory.mktemp("bare")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    run(*pip, "wheel", "--no-deps", "--wheel-dir", root / "wheel", REPOSITORY)
    run(sys.executable, "-m", "venv", "--without-pip", root / "venv")
    run(*pip, "--python", root / "venv/bin/python", "install", "--only-binary", ":all:", *root.glob("wheel/*.whl"))
    (root / "bin").mkdir()
    for program in ("python", "variantkit"):
        (root / "bin" / program).symlink_to(root / "venv/bin" / program)
    (root / "user").mkdir()
    env = {name: value if NETWORK.fullmatch(name) else None for name, value in os.environ.items()}
    env |= {"PATH": root / "bin", "HOME": root / "user", "VARIANTKIT_CACHE": None}
    return BareMachine(root, env | {"PIP_INDEX_URL": pip_setting("index-url"), "PIP_CERT": pip_setting("cert")})


def test_install_ends_in_a_transcript(bare, home, best_level):
    without_gpu = {"VK_DRIVER_FILES": os.environ["VK_DRIVER_FILES"], "CUDA_VISIBLE_DEVICES": "-1"}
    refused = bare.variantkit("install", "whisper", "--offline", home=home, status=1, **without_gpu)
    assert "needs whisper's source and Node.js and a C++ compiler" in refused.stderr

    done = bare.variantkit("install", "whisper", "--json", home=home, **without_gpu)

    download, compile_ = done.stderr.splitlines()[:2]
    needed = r"whisper's source \(\d+ MB\), Node\.js \(\d+ MB\), a C\+\+ compiler \(\d+ MB\)"
    assert re.fullmatch(rf"To download: {needed}; .* in all\.", download)
    assert compile_.startswith(f"To compile: core, {best_level}, x64; roughly")
    assert json.loads(done.stdout)["cpu"] == best_level
    assert engines.JFK in bare.transcribe(home).stdout
    again = bare.variantkit("install", "whisper", "--offline", home=home, **without_gpu)
    assert again.stdout.startswith("Already installed")


@pytest.mark.gpu_compile
def test_cuda_is_built_for_a_card_that_is_elsewhere(bare, home):
    request = ["whisper", "--gpu", "cuda", "--host", REPOSITORY / "tests/cases/hosts/gtx1070.json", "--json"]
    selected = json.loads(bare.variantkit("select", *request, home=home).stdout)

    done = bare.variantkit("install", *request, home=home)

    assert "CUDA 12.9" in done.stderr.splitlines()[0]
    assert json.loads(done.stdout)["gpu_parts"] == selected["gpu_parts"] == ["cuda12-sm61"]
    bare.variantkit("audit", home / "engines/whisper/current/lib", "--expect", "cuda12-sm61", home=home)


@pytest.mark.gpu_compile
def test_vulkan_is_built_and_lavapipes_wrong_products_are_caught(bare, home):
    need("micromamba")
    if not (KEPT / "lavapipe").exists():
        run("micromamba", "create", "-qy", "-c", "conda-forge", "-p", KEPT / "lavapipe", "mesa-lavapipe=26.2.3")
    driver = {"VK_DRIVER_FILES": next((KEPT / "lavapipe").glob("share/vulkan/icd.d/lvp*.json"))}
    install = ["install", "whisper", "--gpu", "vulkan"]
    assert "software renderer" in bare.variantkit(*install, home=home, status=3, **driver).stderr

    refused = bare.variantkit(*install, "--allow-software-gpu", home=home, status=3, **driver)

    assert "gives wrong numbers on llvmpipe" in refused.stderr
    assert not (home / "engines/whisper/run.sh").exists()
