"""Installs a toolchain definition's packages into the cache."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from variantkit.archive import extract
from variantkit.builder.downloads import download, find_wheel
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, MissingToolchainError
from variantkit.events import Reporter
from variantkit.files import locked, scratch_directory
from variantkit.model.base import key_of
from variantkit.model.toolchain import Packages
from variantkit.processes import run
from variantkit.unzip import zip_entries

WHEEL_RECORDS = "wheel-meta"
_READY = "variantkit-ready"


def prefix_for(packages: Packages) -> Path:
    return cache_directory() / "toolchains" / key_of((*packages.conda, *packages.wheels))[:12]


def is_provisioned(prefix: Path) -> bool:
    return (prefix / _READY).exists()


def _install_conda(packages: Sequence[str], prefix: Path) -> None:
    client = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if client is None:
        raise MissingToolchainError("This toolchain comes from conda-forge.", "Install micromamba.")
    outcome = run([client, "create", "-y", "--override-channels", "-c", "conda-forge", "-p", prefix, "--", *packages])
    if not outcome.ok:
        raise BuildError(f"{Path(client).name} failed:\n{outcome.stderr[-2000:]}", "Check the network.")


def _install_wheel(requirement: str, prefix: Path, reporter: Reporter) -> None:
    """Vendors ship native trees as a wheel's data. Its own folder goes beside them, for the licence."""
    with scratch_directory(cache_directory() / "tmp") as scratch:
        download(find_wheel(requirement), scratch / "wheel", reporter)
        (scratch / "tree").mkdir()
        extract(zip_entries(scratch / "wheel"), scratch / "tree", links=True)
        for data in scratch.glob("tree/*.data/data"):
            shutil.copytree(data, prefix, symlinks=True, dirs_exist_ok=True, copy_function=shutil.move)
        for record in scratch.glob("tree/*.dist-info"):
            shutil.copytree(record, prefix / WHEEL_RECORDS / record.name)


def provision(packages: Packages, title: str, reporter: Reporter) -> Path:
    prefix = prefix_for(packages)
    with locked(prefix.with_suffix(".lock"), reporter):
        if not is_provisioned(prefix):
            shutil.rmtree(prefix, ignore_errors=True)
            with reporter.task(f"Installing {title}"):
                if packages.conda:
                    _install_conda(packages.conda, prefix)
                for requirement in packages.wheels:
                    _install_wheel(requirement, prefix, reporter)
            (prefix / _READY).touch()
    return prefix
