"""Installing real ROCm parts: time, memory and bytes. They come from `tests/run --gpu-compile`."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import VARIANTKIT, WORK, emptied, interleaved, limit, measure, peak_megabytes, row
from support.hosts import host_file, rocm
from support.registry import docker_registry
from support.releases import Variation
from support.tools import KEPT, run, vk, vk_json

from variantkit.model.release.part import Part
from variantkit.oci.layout import Layout
from variantkit.parts.layers import QUICKEST, pack_part
from variantkit.repo.index import find_release

PARTS = KEPT / "gpu"


@contextmanager
def gpu_install():
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        scratch = Path(name)
        host = host_file(scratch / "host.json", rocm=rocm("gfx1030"))
        arguments = ["install", "whisper", "--gpu", "rocm", "--host", host, "--from"]
        vk(*arguments, f"oci:{PARTS}", env={"VARIANTKIT_HOME": scratch / "first"})
        yield scratch, arguments, (scratch / "first/engines/whisper/current/lib").resolve()


def _with_copies(file, directory):
    large = Variation(PARTS, directory)
    part = Part(name="copies", kind="runtime", platform="linux/x86_64", key="0" * 32)
    files = {f"lib/copy{number}": file for number in range(9)}
    large.artifacts["copies"] = pack_part(part, files, {}, large.layout, QUICKEST)
    module = large.artifacts["rocm-gfx1030"].part
    fields = {"runtime": "rocm", "requires": module.requires, "uses": (*module.uses, part.key)}
    large.put(module.name, "gpu", {f"lib/{module.module}": file.with_name(module.module)}, **fields)
    return large, large.artifacts["copies"].part


def install():
    with gpu_install() as (scratch, arguments, library), docker_registry(scratch) as registry:
        login = registry.docker_config(scratch / "docker")
        repository, target = f"{registry.host}/bench", scratch / "target"
        vk("mirror", f"oci:{PARTS}", repository, "--engine", "whisper", "--host", scratch / "host.json", env=login)
        run("tar", "-czf", scratch / "all.tar.gz", "-C", library, ".")
        run("oras", "push", f"{repository}:peer", "all.tar.gz", cwd=scratch, env=login)
        peer = ["sh", "-c", 'oras pull "$0" && tar -xzf all.tar.gz', f"{repository}:peer"]
        samples = interleaved(
            {
                "ours": lambda: measure(VARIANTKIT, *arguments, repository, env=login | emptied(target)).seconds,
                "peer": lambda: measure(*peer, env=login | emptied(target), cwd=target).seconds,
            },
            5,
        )
        memory = peak_megabytes(VARIANTKIT, *arguments, repository, env=login | emptied(target))
        size = sum(path.stat().st_size for path in library.rglob("*")) / 1e9

        # The same real library under more names, to see whether memory grows with size.
        largest = max(library.iterdir(), key=lambda path: path.stat().st_size)
        large, copies = _with_copies(largest, scratch / "large")
        vk(
            "mirror",
            large.ref,
            f"{repository}-large",
            "--engine",
            "whisper",
            "--host",
            scratch / "host.json",
            env=login,
        )
        large_memory = peak_megabytes(VARIANTKIT, *arguments, f"{repository}-large", env=login | emptied(target))
        assert (target / "home/engines/whisper/current/lib/copy8").exists()
    return [
        row(f"installing {size:.1f} GB", "s", samples["ours"], "oras pull, then tar", samples["peer"], "<=0.5"),
        limit("its memory", "MB", [memory], 200),
        limit(f"its memory at {size + copies.installed_bytes / 1e9:.0f} GB", "MB", [large_memory], 200),
    ]


def download():
    with gpu_install() as (scratch, _, _):
        (installed,) = vk_json("list", env={"VARIANTKIT_HOME": scratch / "first"})["installed"]
    parts = [part for part in find_release(Layout(PARTS), "whisper").parts if part.name in installed["parts"]]
    own = sum(part.download_bytes for part in parts if part.kind != "runtime") / 1e6
    shared = sum(part.download_bytes for part in parts if part.kind == "runtime") / 1e6
    return [
        limit("download for gfx1030: whisper as the first engine", "MB", [own + shared], 280),
        limit("whisper as the second engine", "MB", [own], 30),
    ]
