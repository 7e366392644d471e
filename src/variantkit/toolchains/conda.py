"""Installs packages from conda-forge with py-rattler, so that no conda program is needed."""

import asyncio
import os
import sys
import threading
import time
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from typing import Any, TypeVar

import rattler
from rattler import exceptions

from variantkit.archives.packages import unpack
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, OutOfReachError
from variantkit.model.base import key_of
from variantkit.model.target import CONDA_SUBDIRS, target_system
from variantkit.net.downloads import cached_download, download
from variantkit.net.parallel import in_parallel
from variantkit.reporter import Reporter
from variantkit.system.files import locked, remove_temporaries, scratch_directory
from variantkit.system.machine import own_platform
from variantkit.system.stopping import POLL_SECONDS, check_stopped

ResultT = TypeVar("ResultT")
_FINISH_SECONDS = 2
_NETWORK_HINT = "Check the network. VARIANTKIT_CONDA_CHANNEL names a mirror of conda-forge."
_FAULTS = (
    exceptions.GatewayError,
    exceptions.InstallerError,
    exceptions.InvalidChannelError,
    exceptions.InvalidMatchSpecError,
    exceptions.SolverError,
)


def _let_rattler_finish() -> None:
    """Waits for rattler's thread. That thread calls into Python, and aborts the process if Python exits first."""
    deadline = time.monotonic() + _FINISH_SECONDS
    while time.monotonic() < deadline:
        running = sys._current_frames().keys()  # noqa: SLF001 - nothing else shows threads that Python did not start
        if running <= {thread.ident for thread in threading.enumerate()}:
            return
        time.sleep(POLL_SECONDS)


def _run(work: Coroutine[Any, Any, ResultT]) -> ResultT:
    try:
        return asyncio.run(work)
    finally:
        _let_rattler_finish()


def _wait_for(work: Coroutine[Any, Any, ResultT]) -> ResultT:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return _run(work)
    # A program that embeds variantkit has a loop of its own in this thread.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, _run, work).result()


async def _unless_stopped(work: Coroutine[Any, Any, ResultT]) -> ResultT:
    task = asyncio.ensure_future(work)
    while not task.done():
        check_stopped()
        await asyncio.wait([task], timeout=POLL_SECONDS)
    return task.result()


def _channel() -> str:
    return os.environ.get("VARIANTKIT_CONDA_CHANNEL") or "conda-forge"


def _solve(specs: Sequence[str], store: Path, platform: str) -> list[rattler.RepoDataRecord]:
    gateway = rattler.Gateway(cache_dir=store / "repodata")
    if platform == own_platform():
        # A toolkit only compiles here, so this machine's NVIDIA driver must not rule out a newer one.
        detected = (each.into_generic() for each in rattler.VirtualPackage.detect())
        machine = [each for each in detected if not each.name.normalized.startswith("__cuda")]
    else:
        machine = [
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
            for name, version in target_system(platform).conda_virtual_packages.items()
        ]
    subdirs = [rattler.Platform(name) for name in (CONDA_SUBDIRS[platform], "noarch")]
    solving = rattler.solve([_channel()], specs, gateway=gateway, platforms=subdirs, virtual_packages=machine)
    return _wait_for(_unless_stopped(solving))


def _fetch(record: rattler.RepoDataRecord, store: Path, reporter: Reporter) -> Path:
    """Uses variantkit's own downloader, for its retries and progress. All toolchains share the archives."""
    archive = store / "archives" / Path(record.file_name).name
    if not record.sha256:
        raise BuildError(f"The channel gives no SHA-256 for {record.file_name}.", "Use a complete mirror.")
    if not archive.exists():
        with scratch_directory(archive.parent) as scratch:
            download(record.url, scratch / "archive", reporter, record.sha256.hex())
            (scratch / "archive").rename(archive)
    return archive


@contextmanager
def _locked_store(failure: str, reporter: Reporter, subject: str = "The toolchain's packages") -> Iterator[Path]:
    # Named and locked as a toolchain is, so that `gc --cache` knows it.
    store = cache_directory() / "toolchains" / key_of("conda packages")[:12]
    with locked(store.with_suffix(".lock"), reporter):
        try:
            yield store
        except _FAULTS as error:
            kind = OutOfReachError if isinstance(error, exceptions.GatewayError) else BuildError
            raise kind(f"{subject} could not be {failure}: {str(error)[:1500]}", _NETWORK_HINT) from None


def solve_for(specs: Sequence[str], platform: str, reporter: Reporter) -> None:
    """Raises unless a machine of that platform could install them. No package is downloaded."""
    with _locked_store(f"solved for {platform}", reporter) as store:
        _solve(specs, store, platform)


def published_files(spec: str, platform: str, reporter: Reporter) -> dict[str, str]:
    """The SHA-256 of each package that matches, by its file's name."""
    with _locked_store("listed", reporter, "conda-forge's packages") as store:
        gateway, subdirs = rattler.Gateway(cache_dir=store / "repodata"), [rattler.Platform(CONDA_SUBDIRS[platform])]
        found = _wait_for(_unless_stopped(gateway.query([_channel()], subdirs, [spec], recursive=False)))
    return {record.file_name: record.sha256.hex() for records in found for record in records if record.sha256}


def _fetched(specs: Sequence[str], store: Path, platform: str, reporter: Reporter) -> list[rattler.RepoDataRecord]:
    remove_temporaries(store / "archives")
    records = _solve(specs, store, platform)
    archives = in_parallel(lambda record: _fetch(record, store, reporter), records)
    for record, archive in zip(records, archives, strict=True):
        record.url = archive.as_uri()
    return records


def install_packages(specs: Sequence[str], prefix: Path, reporter: Reporter) -> None:
    with _locked_store("installed", reporter) as store:
        records, unpacked = _fetched(specs, store, own_platform(), reporter), store / "packages"
        _wait_for(rattler.install(records, prefix, unpacked, execute_link_scripts=False, show_progress=False))


def install_dependencies(specs: Sequence[str], subdir: str, prefix: Path, reporter: Reporter) -> None:
    """Installs the dependencies of a package of any platform, so that their files can be packed."""
    platform = next((name for name, known in CONDA_SUBDIRS.items() if known == subdir), None)
    if platform is None:
        return
    with _locked_store("fetched", reporter, "The packages") as store:
        installing = rattler.install(
            _fetched(specs, store, platform, reporter),
            prefix,
            store / "packages",
            platform=rattler.Platform(subdir),
            execute_link_scripts=False,
            show_progress=False,
            # Conda writes the prefix into binaries. This one never varies, and leads OpenSSL to the host's /etc/ssl.
            alternative_target_prefix="/etc",
        )
        _wait_for(installing)


def unpack_package(file_name: str, platform: str, sha256: str, tree: Path, reporter: Reporter) -> None:
    """One pinned `.conda` file, of any platform, into a new directory. Nothing is solved or relocated."""

    def url() -> str:
        return f"{rattler.Channel(_channel()).base_url}{CONDA_SUBDIRS[platform]}/{file_name}"

    try:
        with cached_download(sha256, url, reporter) as package:
            tree.mkdir()
            unpack(package, tree)
    except BuildError as error:
        raise BuildError(error.message, _NETWORK_HINT) from None
    except FileNotFoundError as error:  # a mirror may be a directory
        raise BuildError(f"There is no {error.filename}.", _NETWORK_HINT) from None
    except exceptions.InvalidChannelError:
        raise BuildError("VARIANTKIT_CONDA_CHANNEL cannot be read.", "Write it as https://HOST/PATH.") from None
