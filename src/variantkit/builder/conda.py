"""Installs packages from conda-forge with py-rattler, so that no conda program is needed."""

import asyncio
import os
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import Any, TypeVar

import rattler
from rattler import exceptions

from variantkit.builder.downloads import download
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError
from variantkit.events import Reporter
from variantkit.files import locked, remove_temporaries, scratch_directory
from variantkit.model.base import key_of
from variantkit.net.parallel import in_parallel
from variantkit.stopping import POLL_SECONDS, check_stopped

ResultT = TypeVar("ResultT")
_FAULTS = (
    exceptions.GatewayError,
    exceptions.InstallerError,
    exceptions.InvalidChannelError,
    exceptions.InvalidMatchSpecError,
    exceptions.SolverError,
)


def _wait_for(work: Coroutine[Any, Any, ResultT]) -> ResultT:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(work)
    # A program that embeds variantkit has a loop of its own in this thread.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, asyncio.run, work).result()


async def _unless_stopped(work: Coroutine[Any, Any, ResultT]) -> ResultT:
    task = asyncio.ensure_future(work)
    while not task.done():
        check_stopped()
        await asyncio.wait([task], timeout=POLL_SECONDS)
    return task.result()


def _solve(specs: Sequence[str], store: Path) -> list[rattler.RepoDataRecord]:
    channel = os.environ.get("VARIANTKIT_CONDA_CHANNEL") or "conda-forge"
    gateway = rattler.Gateway(cache_dir=store / "repodata")
    machine = rattler.VirtualPackage.detect()
    return _wait_for(_unless_stopped(rattler.solve([channel], specs, gateway=gateway, virtual_packages=machine)))


def _fetch(record: rattler.RepoDataRecord, store: Path, reporter: Reporter) -> Path:
    """Through variantkit's own downloads, for their retries and progress. Toolchains share the archives."""
    archive = store / "archives" / Path(record.file_name).name
    if not record.sha256:
        raise BuildError(f"The channel gives no SHA-256 for {record.file_name}.", "Use a mirror that is whole.")
    if not archive.exists():
        with scratch_directory(archive.parent) as scratch:
            download(record.url, scratch / "archive", reporter, record.sha256.hex())
            (scratch / "archive").rename(archive)
    return archive


def install_packages(specs: Sequence[str], prefix: Path, reporter: Reporter) -> None:
    # Named and locked as a toolchain is, so that `gc --cache` knows it.
    store = cache_directory() / "toolchains" / key_of("conda packages")[:12]
    with locked(store.with_suffix(".lock"), reporter):
        remove_temporaries(store / "archives")
        try:
            records = _solve(specs, store)
            archives = in_parallel(lambda record: _fetch(record, store, reporter), records)
            for record, archive in zip(records, archives, strict=True):
                record.url = archive.as_uri()
            unpacked = store / "packages"
            _wait_for(rattler.install(records, prefix, unpacked, execute_link_scripts=False, show_progress=False))
        except _FAULTS as error:
            hint = "Check the network. VARIANTKIT_CONDA_CHANNEL names a mirror of conda-forge."
            raise BuildError(f"The toolchain's packages could not be installed: {str(error)[:1500]}", hint) from None
