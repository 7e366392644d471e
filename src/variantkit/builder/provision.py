"""Installs a toolchain definition's packages into the cache."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, MissingToolchainError
from variantkit.events import Reporter
from variantkit.files import locked
from variantkit.model.base import key_of
from variantkit.processes import run

_READY = "variantkit-ready"


def prefix_for(packages: Sequence[str]) -> Path:
    return cache_directory() / "toolchains" / key_of(packages)[:12]


def is_provisioned(prefix: Path) -> bool:
    return (prefix / _READY).exists()


def provision(packages: Sequence[str], title: str, reporter: Reporter) -> Path:
    prefix = prefix_for(packages)
    with locked(prefix.with_suffix(".lock"), reporter):
        if is_provisioned(prefix):
            return prefix
        client = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if client is None:
            raise MissingToolchainError(f"{title.capitalize()} comes from conda-forge.", "Install micromamba.")
        shutil.rmtree(prefix, ignore_errors=True)
        command = [client, "create", "-y", "--override-channels", "-c", "conda-forge", "-p", str(prefix)]
        with reporter.task(f"Installing {title}"):
            outcome = run([*command, "--", *packages])
        if not outcome.ok:
            raise BuildError(f"{Path(client).name} failed:\n{outcome.stderr[-2000:]}", "Check the network.")
        (prefix / _READY).touch()
    return prefix
