"""Releases made from real whisper parts, with stand-in modules where hardware cannot be had."""

import shutil
from pathlib import Path

from support.engines import source_tree
from support.tools import compile_c, need, run
from variantkit.audit.needs import requirements
from variantkit.audit.tree import read_files
from variantkit.config.project import Project
from variantkit.model.base import key_of
from variantkit.model.part import Part
from variantkit.oci.documents import INDEX, Release
from variantkit.oci.layout import Layout
from variantkit.oci.packing import QUICKEST, pack_part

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
        release = self.layout.find_release("whisper")
        self.engine = release.engine
        self.artifacts = {each.part.name: each for each in release.artifacts}

    def put(self, name, kind, files, **fields):
        """Adds or replaces a part, with requirements measured from its files."""
        tree = read_files((file, path) for path, file in files.items())
        measured = requirements(tree.binaries, tree, Project.load().variants, cautious=True)
        core = self.artifacts["core"].part
        part = {
            "name": name,
            "kind": kind,
            "platform": core.platform,
            "key": key_of(name, [file.read_bytes().hex()[-4000:] for file in files.values()]),
            "family": None if kind == "runtime" else core.family,
            "module": Path(next(iter(files))).name if kind in ("cpu", "gpu") else None,
            "requires": measured,
        }
        self.artifacts[name] = pack_part(Part(**part | fields), files, {}, self.layout, QUICKEST)
        return self.publish().artifacts[name].part

    def keep(self, *names):
        self.artifacts = {name: self.artifacts[name] for name in names}
        return self.publish()

    def publish(self, **engine):
        self.engine = self.engine.model_copy(update=engine)
        self.release = Release.assemble(self.engine, self.artifacts.values())
        for tag in (self.engine.tag, "whisper"):
            self.layout.write_manifest(self.release.content, INDEX, tag)
        return self
