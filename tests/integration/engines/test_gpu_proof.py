"""The proof of a GPU, rehearsed on lavapipe with the network cut."""

import sys

import pytest
from support.tools import BUILD_CACHE, KEPT, REPOSITORY, need, run, vk_json

pytestmark = pytest.mark.gpu_compile
RIGHT_ON_LAVAPIPE = {"GGML_VK_DISABLE_COOPMAT": "1", "GGML_VK_DISABLE_COOPMAT2": "1"}
"""Its cooperative matrices give wrong products, as docs/self-test.md says."""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    archive = tmp_path_factory.mktemp("bundle") / "gpu-proof.tar.xz"
    run(sys.executable, "-m", "gpu.make_bundle", "--out", archive, cwd=REPOSITORY / "tests")
    return archive


@pytest.fixture
def prove(bundle, tmp_path):
    need("unshare")
    run(sys.executable, "-m", "tarfile", "-e", bundle, cwd=tmp_path)

    def offline(*arguments, env=None, status=0):
        bare = {"HOME": tmp_path / "nobody", "PATH": "/usr/bin:/bin"} | (env or {})
        command = [sys.executable, "-S", "gpu-proof/prove.py", *arguments]
        run("unshare", "-rn", *command, cwd=tmp_path, env=bare, status=status)
        report = (tmp_path / "report.md").read_text()
        assert tmp_path.name not in report
        return report

    return offline


@pytest.fixture
def lavapipe():
    """The environment of a machine with a Vulkan SDK and driver. Debian 12's headers are too old for ggml."""
    need("micromamba")
    if not (KEPT / "lavapipe").exists():
        run("micromamba", "create", "-qy", "-c", "conda-forge", "-p", KEPT / "lavapipe", "mesa-lavapipe=26.2.3")
    sdk = vk_json("toolchain", "portable", "--gpu", "vulkan", env=BUILD_CACHE)["prefix"]
    return {"VULKAN_SDK": sdk, "VK_DRIVER_FILES": next((KEPT / "lavapipe").glob("share/vulkan/icd.d/lvp*.json"))}


def test_a_machine_with_no_gpu_fails_and_the_report_says_why(prove):
    report = prove("--gpu", "vulkan", status=1)
    assert "**FAILED**: `variantkit install` exited with status 3" in report
    assert "error:" in report


def test_whisper_is_built_from_the_bundle_and_transcribes_on_the_device(prove, lavapipe):
    report = prove("--gpu", "vulkan", "--allow-software-gpu", env=lavapipe | RIGHT_ON_LAVAPIPE)
    assert "\n**PASSED**\n" in report
    for evidence in ("| Weights in | Vulkan0 (llvmpipe", "using Vulkan0 backend", "what your country can do for you"):
        assert evidence in report
