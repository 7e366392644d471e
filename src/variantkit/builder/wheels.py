"""Installs the native trees that vendors publish as wheels."""

import shutil
from pathlib import Path

from variantkit.archive import extract
from variantkit.builder.downloads import download, find_wheel
from variantkit.config.settings import cache_directory
from variantkit.events import Reporter
from variantkit.files import scratch_directory
from variantkit.unzip import zip_entries

WHEEL_RECORDS = "wheel-meta"


def install_wheel(requirement: str, index: str | None, prefix: Path, reporter: Reporter) -> None:
    """Its data goes into the prefix, and its own folder beside that, for the licence."""
    with scratch_directory(cache_directory() / "tmp") as scratch:
        url, sha256 = find_wheel(requirement, index)
        download(url, scratch / "wheel", reporter, sha256)
        (scratch / "tree").mkdir()
        extract(zip_entries(scratch / "wheel"), scratch / "tree", links=True)
        for data in scratch.glob("tree/*.data/data"):
            shutil.copytree(data, prefix, symlinks=True, dirs_exist_ok=True, copy_function=shutil.move)
        for record in scratch.glob("tree/*.dist-info"):
            shutil.copytree(record, prefix / WHEEL_RECORDS / record.name, dirs_exist_ok=True)
