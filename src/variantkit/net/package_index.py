"""Finds wheels and source distributions on the package index that pip is configured for."""

import configparser
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, unquote, urlsplit

import platformdirs

from variantkit.errors import BuildError, OutOfReachError

if TYPE_CHECKING:
    from unearth import Package, PackageFinder

_INDEX_SECONDS = 60
_VENDOR_INDEX_SECONDS = 15


@dataclass(frozen=True)
class Wheel:
    name: str
    url: str
    sha256: str | None
    """The digest that the index gives for it, if any."""


def pip_setting(name: str) -> str | None:
    """Reads a setting as pip would: from the environment first, then from its most specific file."""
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
        return finder  # on any other index, a stranger may own the vendor's package names
    for url in (pip_setting("extra-index-url") or "").split():
        finder.add_index_url(url)
    for location in (pip_setting("find-links") or "").split():
        # pip ignores a folder that does not exist, but unearth would fail on it.
        if "://" in location or Path(location).exists():
            finder.add_find_links(location)
    return finder


def _find(wanted: str, hint: str, index: str | None, *, wheels: bool) -> "Package":
    # Only the host is shown, because the rest of a URL may hold a password.
    subject = f"The package index at {split_url(index, 'index').hostname or index}" if index else "The package index"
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
    """The best wheel for this machine."""
    link = _find(requirement, hint, index, wheels=True).link
    digests = (link.hash_option or {}).get("sha256")
    return Wheel(link.filename, link.url_without_fragment, digests[0] if digests else None)


def find_wheel_file(file_name: str, hint: str) -> str:
    """The URL of exactly that wheel, whichever platform it is for."""
    name, version = file_name.split("-")[:2]
    try:
        files = [each.link for each in _finder(None, wheels=True, any_platform=True).find_matches(f"{name}=={version}")]
    except Exception as error:  # noqa: BLE001 - as in `_find`
        raise OutOfReachError(f"The package index could not be asked for {name}: {error}", hint) from None
    for link in files:
        if link.filename == file_name:
            return link.url_without_fragment
    raise BuildError(f"The package index has no {file_name}.", hint)


def split_url(url: str, owner: str = "source") -> SplitResult:
    try:
        address = urlsplit(url)
        is_remote = address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
        is_usable = is_remote or (address.scheme == "file" and "\0" not in unquote(address.path))
    except ValueError:
        is_usable = False
    if not is_usable:
        # The URL is not shown, because it may hold a password.
        raise BuildError(f"The {owner}'s URL cannot be read.", "Write it as https://HOST/PATH or file:///PATH.")
    return address
