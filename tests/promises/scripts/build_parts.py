"""Usage: build_parts.py TREE OUT. Builds a stand-in qwentts, and adds stand-in parts to it.

Only a released commit runs this. `variantkit` and `support` are those of its TREE, so later changes cannot reach it.
"""

import os
import shutil
import sys
from pathlib import Path

TREE, OUT = map(Path, sys.argv[1:])
sys.path.insert(0, str(TREE / "tests"))

from support import engines, releases  # noqa: E402
from support.tools import compile_c, vk  # noqa: E402

from variantkit.oci.documents import INDEX, Release  # noqa: E402
from variantkit.oci.layout import Layout  # noqa: E402

ENGINE = "qwentts"
HAS_EXPORT = (TREE / "docs/exporting.md").exists()
# The optimiser takes most of a build's time, and changes no format. The self-test's loops are in C.
QUICK_TO_COMPILE = """
[options]
CMAKE_C_FLAGS_RELEASE = "-O1 -DNDEBUG"
CMAKE_CXX_FLAGS_RELEASE = "-O0 -DNDEBUG"
"""
OWN_MODEL = """
[models.own-voice]
description = "in no built-in recipe"
files = ["hf:org/voices/talker.gguf", "hf:org/voices/codec.gguf"]
"""


class Variation(releases.Variation):
    """The original knows only whisper."""

    def __init__(self, original, directory):
        self.layout = Layout(shutil.copytree(original, directory))
        release = self.layout.find_release(ENGINE)
        self.engine = release.engine
        self.artifacts = {each.part.name: each for each in release.artifacts}
        self._core = self.artifacts["core"]

    def publish(self, **engine):
        self.engine = self.engine.model_copy(update=engine)
        release = Release.assemble(self.engine, self.artifacts.values())
        for tag in (self.engine.tag, ENGINE):
            self.layout.write_manifest(release.content, INDEX, tag)
        return self


def add_sse42(variation):
    """It holds the baseline's module, since compiling a second level would take half as long again."""
    requires = variation.artifacts["x64"].part.requires
    requires = requires.model_copy(update={"cpu_flags": ("pni", "popcnt", "sse4_1", "sse4_2", "ssse3")})
    variation.put("sse42", "cpu", {"lib/libggml-cpu-sse42.so": OUT / "binaries/libggml-cpu-x64.so"}, requires=requires)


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
    flags = ["-Wl,--no-as-needed,-rpath,$ORIGIN", library]
    module = releases.device_module(scratch / "libggml-hip.so", "ROCm", code, *flags)
    variation.put("rocm-gfx1030", "gpu", {"lib/libggml-hip.so": module}, runtime="rocm", uses=(runtime.key,))


def write_loose_binaries():
    vk("install", ENGINE, "--from", f"oci:{OUT / 'built'}")
    installed = Path(os.environ["VARIANTKIT_HOME"], "engines", ENGINE, "current/lib")
    shutil.copytree(installed, OUT / "binaries", ignore=shutil.ignore_patterns("variantkit*"))


def write_base_image():
    from support import images  # noqa: PLC0415

    images.put_image(Layout(OUT / "base"), "latest", images.runnable_base())


def main():
    project = engines.standin_project(OUT / "project", QUICK_TO_COMPILE + OWN_MODEL * HAS_EXPORT)
    build = ["--project", project, "--cpu", "x64", "--quick", "--out", OUT / "built"]
    vk("build", ENGINE, *build, env=engines.ALLOW_LOCAL_SUBMODULES)
    write_loose_binaries()

    (OUT / "modules").mkdir()
    first = Variation(OUT / "built", OUT / "unsigned-1")
    add_sse42(first)
    add_cuda(first, OUT / "modules")
    add_rocm(first, OUT / "modules")
    releases.cuda_driver(OUT / "driver")
    for revision in range(2, 6):
        Variation(OUT / "unsigned-1", OUT / f"unsigned-{revision}").publish(revision=revision)
    if HAS_EXPORT:
        write_base_image()


main()
