"""Usage: write_artifacts.py TREE OUT. Builds, packs and signs a stand-in qwentts.

Only the first release runs this. `variantkit` and `support` are those of its TREE, so later changes cannot reach it.
"""

import shutil
import sys
from pathlib import Path

TREE, OUT = map(Path, sys.argv[1:])
sys.path.insert(0, str(TREE / "tests"))

from support import engines, releases  # noqa: E402
from support.tools import compile_c, run, vk  # noqa: E402

from variantkit.oci.documents import INDEX, Release  # noqa: E402
from variantkit.oci.layout import Layout  # noqa: E402

ENGINE = "qwentts"


class Variation(releases.Variation):
    """The original knows only whisper."""

    def __init__(self, original, directory):
        self.layout = Layout(shutil.copytree(original, directory))
        release = self.layout.find_release(ENGINE)
        self.engine = release.engine
        self.artifacts = {each.part.name: each for each in release.artifacts}

    def publish(self, **engine):
        self.engine = self.engine.model_copy(update=engine)
        release = Release.assemble(self.engine, self.artifacts.values())
        for tag in (self.engine.tag, ENGINE):
            self.layout.write_manifest(release.content, INDEX, tag)
        return self


def add_cuda(variation, scratch):
    code = releases.embedding(".nv_fatbin", releases.cuda_fatbin(scratch, "sm_75"))
    module = releases.device_module(scratch / "libggml-cuda.so", "CUDA", code)
    variation.put("cuda12-sm75", "gpu", {"lib/libggml-cuda.so": module}, runtime="cuda")


def add_rocm(variation, scratch):
    library = compile_c(scratch / "librocblas.so.4", "int rocblas;", "-shared", "-fPIC", "-Wl,-soname,librocblas.so.4")
    kernels = scratch / "TensileLibrary_lazy_gfx1030.dat"
    kernels.write_text("stand-in kernels")
    files = {"lib/librocblas.so.4": library, f"lib/rocblas/library/{kernels.name}": kernels}
    runtime = variation.put("rocm-runtime", "runtime", files)
    code = releases.embedding(".hip_fatbin", releases.hip_bundle(scratch, "gfx1030"))
    module = releases.device_module(scratch / "libggml-hip.so", "ROCm", code, "-Wl,--no-as-needed", library)
    variation.put("rocm-gfx1030", "gpu", {"lib/libggml-hip.so": module}, runtime="rocm", uses=(runtime.key,))


def sign(layout, repository, key):
    vk("publish", ENGINE, f"oci:{repository}", "--from", f"oci:{layout}", "--allow-partial", "--sign-key", key)


def main():
    project = engines.standin_project(OUT / "project")
    build = ["--project", project, "--cpu", "x64,sse42", "--quick", "--out", OUT / "built"]
    vk("build", ENGINE, *build, env=engines.ALLOW_LOCAL_SUBMODULES)

    (OUT / "modules").mkdir()
    first = Variation(OUT / "built", OUT / "unsigned-1")
    add_cuda(first, OUT / "modules")
    add_rocm(first, OUT / "modules")
    releases.cuda_driver(OUT / "driver")
    Variation(OUT / "unsigned-1", OUT / "unsigned-2").publish(revision=2)

    for name in ("right", "wrong"):
        run("cosign", "generate-key-pair", "--output-key-prefix", OUT / name)
    sign(OUT / "unsigned-1", OUT / "signed-1", OUT / "right.key")
    sign(OUT / "unsigned-2", shutil.copytree(OUT / "signed-1", OUT / "signed-2"), OUT / "right.key")
    sign(OUT / "unsigned-2", OUT / "forged-2", OUT / "wrong.key")

    home = OUT / "modules/home"
    vk("install", ENGINE, "--from", f"oci:{OUT / 'built'}", env={"VARIANTKIT_HOME": home})
    ours = shutil.ignore_patterns("variantkit*")
    binaries = shutil.copytree(home / "engines" / ENGINE / "current/lib", OUT / "binaries", ignore=ours)
    vk("pack", "other@2.0", binaries, "--quick", "--out", OUT / "packed")


main()
