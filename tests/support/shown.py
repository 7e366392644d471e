"""Tiny releases with GPU parts, vendor libraries and provenance, for `show` and the SBOM."""

import tempfile
from pathlib import Path

from support.small_releases import engine_of, part_named, tag_as_newest
from variantkit.model.base import key_of
from variantkit.parts.layers import QUICKEST, pack_part
from variantkit.repo.index import Release

GIT = {"git": "https://github.com/ggml-org/whisper.cpp.git", "commit": "a" * 40}


def gpu(name, runtime, *, uses=(), **requires):
    return part_named(name, kind="gpu", runtime=runtime, uses=tuple(map(key_of, uses)), requires=requires)


def cubins(*codes, toolkit="12.9"):
    name = "-".join(["cuda12", *(code.replace("_", "") for code in codes)])
    return gpu(name, "cuda", cuda=codes, cuda_toolkit=toolkit)


def vendor(name, **requires):
    return part_named(name, kind="runtime", family=None, requires=requires)


def cpus(*levels):
    return [part_named(name) for name in ("core", *levels)]


def provenance(source=GIT, compiler="gcc 14.2", **recipe):
    recipe = {"source": source, "upstream": "https://example.org/whisper"} | recipe
    return {"recipe": recipe, "toolchain": [compiler]}


def put(repository, parts, version="1.0", recorded=None, files=None):
    """`files` has the paths of some parts, by name; the others get one library."""
    artifacts = []
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "file")
        for part in parts:
            file.write_text(part.name)
            paths = dict.fromkeys((files or {}).get(part.name, [f"lib/lib{part.name}.so"]), file)
            artifacts.append(
                pack_part(part, paths, provenance() if recorded is None else recorded, repository, QUICKEST)
            )
    release = Release.assemble(engine_of(version), artifacts)
    tag_as_newest(repository, release.content, release.engine)
    return release
