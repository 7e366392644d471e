"""Releases made from real whisper parts, with stand-in modules where hardware cannot be had."""

import shutil
from functools import cached_property
from pathlib import Path

from support.engines import source_tree
from support.tools import compile_c, need, run
from variantkit.audit.linker import Linker
from variantkit.audit.tree import read_files
from variantkit.config.project import Project
from variantkit.home import store
from variantkit.home.home import Home
from variantkit.model.base import key_of
from variantkit.model.release.part import Part
from variantkit.oci.layout import Layout
from variantkit.oci.spec import INDEX
from variantkit.parts.checks import PartChecks
from variantkit.parts.layers import QUICKEST
from variantkit.parts.packer import Packer, UnpackedPart
from variantkit.repo.artifacts import read_part
from variantkit.repo.index import Release, find_release
from variantkit.reporter import SILENT
from variantkit.system.files import file_digest

NATIVE = Path(__file__).with_name("native")
KERNEL = 'extern "C" __attribute__((global)) void kernel(int *out) { *out = 1; }'


def cuda_fatbin(directory, *codes):
    need("nvcc")
    (directory / "kernel.cu").write_text(KERNEL)
    targets = [f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in codes]
    output = directory / f"{'-'.join(codes)}.fatbin"
    run("nvcc", "-fatbin", *targets, "-o", output, directory / "kernel.cu")
    return output


def hip_bundle(directory, *targets, compress=False):
    need("clang-19", "ld.lld-19", "clang-offload-bundler-19")
    output = directory / f"{'-'.join(targets)}-{compress}.hipfb"
    flags = ["-nogpulib", "-nogpuinc", "--cuda-device-only", *(f"--offload-arch={gfx}" for gfx in targets)]
    run("clang-19", "-x", "hip", "-c", "-", *flags, *["--offload-compress"] * compress, "-o", output, input=KERNEL)
    return output


def vulkan_shader(directory):
    need("glslc")
    run("glslc", NATIVE.with_name("standin") / "gpu/kernel.comp", "-o", directory / "kernel.spv")
    return directory / "kernel.spv"


def embedding(section, *files):
    """C source that puts files in a section, as the GPU compilers' drivers do."""
    pieces = "".join(f'.balign 4096\\n.incbin \\"{file}\\"\\n' for file in files)
    return f'__asm__(".pushsection {section},\\"a\\"\\n{pieces}.popsection");\n'


def device_module(output, backend, extra_source="", *flags):
    ggml = source_tree("whisper") / "ggml"
    includes = [f"-I{ggml / 'include'}", f"-I{ggml / 'src'}", f'-DBACKEND="{backend}"']
    return compile_c(output, (NATIVE / "device.c").read_text() + extra_source, "-shared", "-fPIC", *includes, *flags)


def cuda_driver(directory):
    compile_c(directory / "libcuda.so.1", (NATIVE / "libcuda.c").read_text(), "-shared", "-fPIC")
    return {"LD_LIBRARY_PATH": str(directory), "CUDA_VISIBLE_DEVICES": None}


class Variation:
    """A copy of a layout, whose whisper release a test may change."""

    def __init__(self, original, directory):
        shutil.copytree(original, directory)
        self.layout = Layout(directory)
        self.ref = self.layout.reference
        release = find_release(self.layout, "whisper")
        self.engine = release.engine
        self.artifacts = {each.part.name: each for each in release.artifacts}
        self._core = self.artifacts["core"]
        # A kept build directory may spell the same release in other bytes, as an older commit wrote it.
        self.publish()

    def _core_libraries(self):
        home = Home(self.layout.root.with_name(f"{self.layout.root.name}-unpacked"))
        (core,) = store.fetch(home, self.layout, [read_part(self.layout, self._core)], SILENT)
        layers = ((store.layer_directory(home, layer), files) for layer, files in core.layers.items())
        return {file.path: root / file.path for root, files in layers for file in files if "ggml-base" in file.path}

    def put(self, name, kind, files, **fields):
        """Adds or replaces a part, through the builder's gate and packer."""
        variants, runtime = Project.load().variants, fields.get("runtime")
        tree = read_files((file, path) for path, file in (self._beside | files).items())
        planned = {
            "name": name,
            "kind": kind,
            "platform": self._core.part.platform,
            "key": key_of(name, list(map(file_digest, files.values()))),
            "family": None if kind == "runtime" else self._core.part.family,
            "module": Path(next(iter(files))).name if kind in ("cpu", "gpu") else None,
            "launch": runtime and variants.runtimes[runtime].launch(has_vendor_libraries="uses" in fields),
        }
        own = [binary for binary in tree.binaries if binary.path in files]
        gate = PartChecks(Part(**planned | fields), own, tree, Linker(tree, [], variants.audit), variants)
        (self.artifacts[name],) = Packer(self.layout, QUICKEST, SILENT).pack([UnpackedPart(gate, files)])
        if kind == "runtime":
            self._beside |= files
        return self.publish().artifacts[name].part

    @cached_property
    def _beside(self):
        """What a module finds beside it in an install."""
        return self._core_libraries()

    def keep(self, *names):
        self.artifacts = {name: self.artifacts[name] for name in names}
        return self.publish()

    def publish(self, **engine):
        self.engine = self.engine.model_copy(update=engine)
        self.release = Release.assemble(self.engine, self.artifacts.values())
        for tag in (self.engine.tag, "whisper"):
            self.layout.write_manifest(self.release.content, INDEX, tag)
        return self
