"""The real ROCm module, compiled with Debian's ROCm. No GPU runs it."""

import json

import pytest
from support import debian_root
from support.debian_root import CHECKOUT, inside
from support.tools import KEPT, REPOSITORY

pytestmark = pytest.mark.gpu_compile

PACKAGES = ["g++", "hipcc", "libhipblas-dev", "librocblas-dev", "python3-venv"]


@pytest.fixture(scope="module")
def root():
    """With this checkout installed. Its cache of builds is kept between runs."""
    root = debian_root.make(KEPT / "forky", "forky", PACKAGES)
    inside(root, "python3", "-m", "venv", "/opt/venv")
    inside(root, "/opt/venv/bin/pip", "install", "--quiet", CHECKOUT)
    return root


def rx6600(root):
    """With the root's glibc: what is compiled there needs it (sqrtf has a 2.43 version), and the profile says 2.39."""
    host = json.loads((REPOSITORY / "tests/cases/hosts/rx6600.json").read_text())
    host["libc"]["version"] = inside(root, "getconf", "GNU_LIBC_VERSION").stdout.split()[1]
    (root / "root/rx6600.json").write_text(json.dumps(host))
    return "/root/rx6600.json"


def test_install_builds_whisper_for_an_rx_6600(root):
    inside(root, "rm", "-rf", "/home/test")
    command = ["/opt/venv/bin/variantkit", "install", "whisper", "--gpu", "rocm", "--host", rx6600(root), "--json"]

    result = json.loads(inside(root, "VARIANTKIT_HOME=/home/test", *command).stdout)

    assert result["gpu_parts"] == ["rocm-gfx1030"]
    assert result["env"]["HSA_OVERRIDE_GFX_VERSION"] == "10.3.0"
    lib = "/home/test/engines/whisper/current/lib"
    indexes = inside(root, "find", f"{lib}/", "-name", "TensileLibrary_lazy_*", "-printf", "%f\n").stdout.split()
    assert indexes == ["TensileLibrary_lazy_gfx1030.dat"]
    linked = inside(root, f"LD_LIBRARY_PATH={lib}", "ldd", "-r", f"{lib}/libggml-hip-gfx1030.so").text
    assert f"{lib}/librocblas.so" in linked
    assert "not found" not in linked
    assert "undefined symbol" not in linked
