"""Published packages, downloaded by name through their ordinary clients and kept."""

import os
import sys
from unittest import mock

import rattler

from support.engines import USUAL_TRUST
from support.tools import KEPT, need, run
from variantkit.net.downloads import download
from variantkit.reporter import SILENT
from variantkit.system.files import locked, scratch_directory


def _kept(name, fetch):
    """`fetch` puts one file in the directory that it is given."""
    folder = KEPT / "packages" / name.replace("/", "-")
    with locked(folder.with_name(f"{folder.name}.lock")):
        if not folder.exists():
            with scratch_directory(folder.parent) as scratch:
                (scratch / "files").mkdir()
                fetch(scratch / "files")
                (scratch / "files").rename(folder)
    (file,) = folder.iterdir()
    return file


def wheel(name, version, platform=None):
    """For CPython 3.11 on x86-64 Linux, unless `platform` is another wheel tag."""
    tags = [platform] if platform else ["manylinux2014_x86_64", *(f"manylinux_2_{n}_x86_64" for n in range(17, 40))]
    wanted = ["--no-deps", "--only-binary=:all:", "--python-version=3.11", *(f"--platform={tag}" for tag in tags)]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", *wanted, f"{name}=={version}", "--dest"]
    return _kept(f"{name}-{version}-{platform or 'linux'}", lambda folder: run(*pip, folder, env=USUAL_TRUST))


def conda(name, version, build):
    file_name = f"{name}-{version}-{build}.conda"

    def fetch(folder):
        channel = rattler.Channel(os.environ.get("VARIANTKIT_CONDA_CHANNEL") or "conda-forge")
        with mock.patch.dict(os.environ, {key: value for key, value in USUAL_TRUST.items() if value}):
            download(f"{channel.base_url}linux-64/{file_name}", folder / file_name, SILENT)

    return _kept(file_name, fetch)


def npm(name, version):
    need("npm")
    return _kept(
        f"{name}-{version}", lambda folder: run("npm", "pack", f"{name}@{version}", cwd=folder, env=USUAL_TRUST)
    )
