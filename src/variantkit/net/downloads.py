"""Finds source distributions on the index that pip is configured for, and downloads archives."""

import configparser
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, unquote, urlsplit

import platformdirs

from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, IntegrityError, OutOfReachError, RegistryError
from variantkit.reporter import Progress, Reporter
from variantkit.system.files import file_digest, locked, replacing

if TYPE_CHECKING:
    from unearth import Package, PackageFinder

    from variantkit.net.retries import Retries

_INDEX_SECONDS = 60
_VENDOR_INDEX_SECONDS = 15


@dataclass(frozen=True)
class Wheel:
    name: str
    url: str
    sha256: str | None
    """As its index states it."""


def pip_setting(name: str) -> str | None:
    """As pip would read it: the environment first, then its files from the most specific."""
    if value := os.environ.get("PIP_" + name.upper().replace("-", "_")):
        return value
    files = [
        platformdirs.site_config_path("pip") / "pip.conf",
        "/etc/pip.conf",
        *(os.path.expanduser(f"~/{folder}/pip.conf") for folder in (".pip", ".config/pip")),  # noqa: PTH111 - no home is no fault
        platformdirs.user_config_path("pip") / "pip.conf",
        Path(sys.prefix) / "pip.conf",
        os.environ.get("PIP_CONFIG_FILE", ""),
    ]
    config = configparser.RawConfigParser()
    config.read(map(str, files))
    return next(filter(None, (config.get(section, name, fallback=None) for section in ("install", "global"))), None)


def _finder(index: str | None, *, wheels: bool, any_platform: bool = False) -> "PackageFinder":
    from unearth import PackageFinder  # noqa: PLC0415 - slow to import, and a cached build never needs it
    from unearth.fetchers import PyPIClient  # noqa: PLC0415

    authorities = pip_setting("cert") or os.environ.get("REQUESTS_CA_BUNDLE") or True
    seconds = _VENDOR_INDEX_SECONDS if index else _INDEX_SECONDS
    finder = PackageFinder(
        session=PyPIClient(verify=authorities, timeout=seconds),  # type: ignore[arg-type, unused-ignore]
        index_urls=[index] if index else (pip_setting("index-url") or "").split(),
        trusted_hosts=(pip_setting("trusted-host") or "").split(),
        no_binary=[] if wheels else [":all:"],
        only_binary=[":all:"] if wheels else [],
        ignore_compatibility=any_platform or not wheels,
    )
    if index:
        return finder  # a vendor's names may be a stranger's anywhere else
    for url in (pip_setting("extra-index-url") or "").split():
        finder.add_index_url(url)
    for location in (pip_setting("find-links") or "").split():
        # pip passes over a folder that is not there, where the client would give up.
        if "://" in location or Path(location).exists():
            finder.add_find_links(location)
    return finder


def _find(wanted: str, hint: str, index: str | None, *, wheels: bool) -> "Package":
    # Only the host: the rest of an address may hold a password.
    subject = f"The package index at {_address(index, 'index').hostname or index}" if index else "The package index"
    try:
        best = _finder(index, wheels=wheels).find_best_match(wanted).best
    except Exception as error:  # noqa: BLE001 - the index client lets its HTTP library's errors through
        raise OutOfReachError(f"{subject} could not be asked for {wanted}: {error}", hint) from None
    if best is None:
        raise BuildError(f"{subject} has no {'wheel' if wheels else 'source distribution'} of {wanted}.", hint)
    return best


def find_sdist(name: str, version: str | None) -> tuple[str, str]:
    """The version and URL of a source distribution; the newest if no version is given."""
    hint = "Check the network and pip's index-url, or pass --source DIR."
    found = _find(f"{name}=={version}" if version else name, hint, None, wheels=False)
    return str(found.version), found.link.url_without_fragment


def find_wheel(requirement: str, index: str | None, hint: str) -> Wheel:
    """One for this machine."""
    link = _find(requirement, hint, index, wheels=True).link
    digests = (link.hash_option or {}).get("sha256")
    return Wheel(link.filename, link.url_without_fragment, digests[0] if digests else None)


def find_wheel_file(file_name: str, hint: str) -> str:
    """The URL of exactly that wheel, whichever platform it is for."""
    name, version = file_name.split("-")[:2]
    try:
        links = [each.link for each in _finder(None, wheels=True, any_platform=True).find_matches(f"{name}=={version}")]
    except Exception as error:  # noqa: BLE001 - as above
        raise OutOfReachError(f"The package index could not be asked for {name}: {error}", hint) from None
    for link in links:
        if link.filename == file_name:
            return link.url_without_fragment
    raise BuildError(f"The package index has no {file_name}.", hint)


def _address(url: str, owner: str = "source") -> SplitResult:
    try:
        address = urlsplit(url)
        is_remote = address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
        is_usable = is_remote or (address.scheme == "file" and "\0" not in unquote(address.path))
    except ValueError:
        is_usable = False
    if not is_usable:
        # Not shown, since it may hold a password.
        raise BuildError(f"The {owner}'s URL cannot be read.", "Write it as https://HOST/PATH or file:///PATH.")
    return address


def _download_once(url: str, target: Path, progress: Progress, retries: "Retries") -> None:
    import requests  # noqa: PLC0415 - as above

    from variantkit.net.http import body_pieces, send  # noqa: PLC0415
    from variantkit.net.retries import RETRIED_STATUSES, TransientError, retry_after  # noqa: PLC0415

    with requests.Session() as session, target.open("wb") as file:
        response = send(session, "GET", url, verify=pip_setting("cert") or True)
        if not response.ok:
            response.close()
            message = f"{urlsplit(url).hostname} answered with status {response.status_code}."
            if response.status_code in RETRIED_STATUSES:
                raise TransientError(message, retry_after(response.headers.get("Retry-After")))
            raise RegistryError(message)
        stated_size = re.fullmatch(r"[0-9]{1,18}", response.headers.get("Content-Length", ""))
        for piece in body_pieces(response):
            retries.moved()
            file.write(piece)
            progress(file.tell(), int(stated_size[0]) if stated_size else 0)


def _transfer(url: str, target: Path, reporter: Reporter) -> None:
    from variantkit.net.retries import Retries  # noqa: PLC0415 - as above

    address = _address(url)
    name = Path(address.path).name
    if address.scheme == "file":
        shutil.copyfile(unquote(address.path), target)
        return
    retries = Retries(reporter)
    try:
        with reporter.task(f"Downloading {name}", "bytes") as progress:
            for attempt in retries:
                with attempt:
                    _download_once(url, target, progress, retries)
    except RegistryError as error:
        raise BuildError(f"Cannot download {name}: {error.message}", "Check the URL and the network.") from None


def download(url: str, target: Path, reporter: Reporter, sha256: str | None = None) -> None:
    _transfer(url, target, reporter)
    if sha256 and (found := file_digest(target)) != f"sha256:{sha256}":
        message = f"{Path(urlsplit(url).path).name} has digest {found}, and should have sha256:{sha256}."
        raise IntegrityError(message, "Nothing of it was kept. Try again; if it persists, use another mirror.")


def _kept_path(sha256: str) -> Path:
    # Among the blobs, which are also named by their digests, so that `gc` knows it.
    return cache_directory() / "blobs" / sha256


def is_kept(sha256: str) -> bool:
    return _kept_path(sha256).exists()


@contextmanager
def kept_download(sha256: str, find_url: Callable[[], str], reporter: Reporter) -> Iterator[Path]:
    """A pinned file from the cache. The network is used only if it is missing or damaged there."""
    path = _kept_path(sha256)
    with locked(path.with_suffix(".lock"), reporter):
        if not path.exists() or file_digest(path) != f"sha256:{sha256}":
            with replacing(path) as temporary:
                download(find_url(), temporary, reporter, sha256)
        yield path
