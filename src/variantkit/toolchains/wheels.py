"""Installs the native trees that vendors publish as wheels. None of their code is run."""

import os
import shutil
from pathlib import Path

from variantkit.archives.packages import unpack
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError
from variantkit.model.policy.toolchain import Packages
from variantkit.net.downloads import cached_download, download
from variantkit.net.package_index import find_wheel, find_wheel_file
from variantkit.reporter import Reporter
from variantkit.runtimes.support import WHEEL_PACKAGES
from variantkit.system.files import scratch_directory

WHEEL_RECORDS = "wheel-meta"
INDEX_VARIABLE = "VARIANTKIT_VENDOR_INDEX"


def _fetch(requirement: str, packages: Packages, target: Path, reporter: Reporter) -> None:
    index = packages.index and (os.environ.get(INDEX_VARIABLE) or packages.index)
    hint = "Check the network and pip's index-url."
    if index:
        hint = f"Check the network, or set {INDEX_VARIABLE} to a mirror, or install the toolkit on this machine."
    wheel = find_wheel(requirement, index, hint)
    sha256 = dict(packages.sha256).get(wheel.name, wheel.sha256)
    if not sha256:
        message = f"Neither the toolchain nor the package index gives a SHA-256 for {wheel.name}."
        raise BuildError(message, "Add it to the toolchain's `sha256` table, or use an index that has it.")
    download(wheel.url, target, reporter, sha256)


def _merge(tree: Path, into: Path) -> None:
    shutil.copytree(tree, into, symlinks=True, dirs_exist_ok=True, copy_function=shutil.move)
    shutil.rmtree(tree)


def _expand(tar: Path, tree: Path) -> None:
    tree.mkdir()
    unpack(tar, tree)
    tar.unlink()


def install_wheel(requirement: str, packages: Packages, prefix: Path, reporter: Reporter) -> None:
    """Its data goes into the prefix, its packages into one folder there, and its own folder beside that."""
    with scratch_directory(cache_directory() / "tmp") as scratch:
        wheel, tree = scratch / "wheel", scratch / "tree"
        _fetch(requirement, packages, wheel, reporter)
        with reporter.task(f"Unpacking {requirement}"):
            tree.mkdir()
            unpack(wheel, tree)
            wheel.unlink()
            for data in list(tree.glob("*.data/data")):
                _merge(data, prefix)
            for record in list(tree.glob("*.dist-info")):
                _merge(record, prefix / WHEEL_RECORDS / record.name)
            # A wheel cannot hold links, so a tree that has them comes as a tar, to be unpacked beside the packages.
            for tar in [*tree.glob("*/*.tar"), *tree.glob("*/*.tar.xz")]:
                _expand(tar, scratch / "linked")
                _merge(scratch / "linked", prefix / WHEEL_PACKAGES)
            _merge(tree, prefix / WHEEL_PACKAGES)


def unpack_wheel(file_name: str, sha256: str, tree: Path, reporter: Reporter) -> None:
    """One pinned file, of any platform, into a new directory."""
    hint = "Check the network and pip's index-url."
    with cached_download(sha256, lambda: find_wheel_file(file_name, hint), reporter) as wheel:
        tree.mkdir()
        unpack(wheel, tree)
