"""A conda channel on disk, whose compiler package wraps the host's compilers."""

import hashlib
import io
import json
import shutil
import tarfile

DEFINITION = """
format = 1
name = "portable"

[platforms."linux/x86_64"]
runner = "ubuntu-24.04"
packages = ["fetched-compiler=1.0"]
cc = "fetched-cc"
cxx = "fetched-c++"
megabytes = {{ download = {megabytes}, disk = 1 }}

[runtimes.cuda]
packages = ["not-in-the-channel"]
"""


def _package(path, record, files):
    files = files | {"info/files": "\n".join(files), "info/index.json": json.dumps(record)}
    with tarfile.open(path, "w:bz2") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return record | {"sha256": hashlib.sha256(path.read_bytes()).hexdigest(), "size": path.stat().st_size}


def channel(root):
    """The environment that selects it."""
    record = {"name": "fetched-compiler", "version": "1.0", "build": "0", "build_number": 0, "depends": []}
    programs = {f"bin/fetched-{name}": f'#!/bin/sh\nexec {shutil.which(name)} "$@"\n' for name in ("cc", "c++")}
    for platform in ("linux-64", "noarch"):
        (root / platform).mkdir(parents=True)
    file = root / "linux-64/fetched-compiler-1.0-0.tar.bz2"
    packages = {file.name: _package(file, record | {"subdir": "linux-64"}, programs)}
    (root / "linux-64/repodata.json").write_text(json.dumps({"packages": packages}))
    (root / "noarch/repodata.json").write_text(json.dumps({"packages": {}}))
    return {"VARIANTKIT_CONDA_CHANNEL": root.as_uri()}


def with_small_toolchain(project, megabytes=5):
    """Replaces the project's `portable` by one that comes from that channel."""
    (project / "build/toolchains").mkdir(parents=True, exist_ok=True)
    (project / "build/toolchains/portable.toml").write_text(DEFINITION.format(megabytes=megabytes))
    (project / "recipes").mkdir(exist_ok=True)
    return project
