"""What the first release builds, packs and signs. It is slow to make, so it is kept between runs."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from promises.releases import ROOT, SCRIPTS, TREE, made_once
from support.tools import compile_c, need, run

WRITER = SCRIPTS / "write_artifacts.py"
NO_PASSWORD = {"COSIGN_PASSWORD": ""}


@dataclass(frozen=True)
class Artifacts:
    """A directory that holds:

    project/              a recipe for qwentts, on the stand-in source
    built/                the layout that `build` wrote: core, x64 and sse42
    unsigned-1, -2/       that with cuda12-sm75, rocm-gfx1030 and rocm-runtime, as revisions 1 and 2
    signed-1, -2/         a repository after `publish` of revision 1, and then of 2, with right.key
    forged-2/             revision 2, signed with wrong.key
    binaries/, packed/    loose binaries, and the layout of other@2.0 that `pack` made of them
    modules/, driver/     the stand-in GPU modules, and a stand-in NVIDIA driver
    uncertain.so          a library that asks the CPU what it has, so that an audit cannot tell what it needs
    """  # noqa: D400, D415

    root: Path

    def __truediv__(self, name):
        return self.root / name

    def ref(self, name):
        return f"oci:{self.root / name}"

    def put(self, name, directory):
        """Makes `directory` a copy of one layout, as when a repository changes under its users."""
        shutil.rmtree(directory, ignore_errors=True)
        return f"oci:{shutil.copytree(self.root / name, directory)}"

    def cards(self, capabilities="75"):
        """The environment of a machine with these NVIDIA cards."""
        driver = {"LD_LIBRARY_PATH": str(self.root / "driver"), "CUDA_VISIBLE_DEVICES": None}
        return driver | {"STANDIN_CARDS": capabilities}


def written_by(old, directory):
    """A copy in `directory`, so that a fault in the code under test cannot damage what is kept."""

    def write(out):
        need("c++", "nvcc", "clang-19", "ld.lld-19", "clang-offload-bundler-19")
        env = old.build_cache | NO_PASSWORD | {"VARIANTKIT_TEST_CACHE": ROOT, "VARIANTKIT_HOME": out / "home"}
        run(old.python, "-I", WRITER, TREE, out, env=env)

    need("cosign")
    kept = made_once(ROOT / f"artifacts-{hashlib.sha256(WRITER.read_bytes()).hexdigest()[:16]}", write)
    shutil.copytree(kept, directory, symlinks=True, dirs_exist_ok=True)
    compile_c(directory / "uncertain.so", 'void choose(void) { __asm__("cpuid; vzeroupper"); }', "-shared", "-fPIC")
    return Artifacts(directory)
