"""Finds source distributions on the index that pip is configured for, and downloads archives."""

import configparser
import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import platformdirs

from variantkit.errors import BuildError
from variantkit.events import Reporter
from variantkit.files import CHUNK

if TYPE_CHECKING:
    from unearth import PackageFinder


def pip_setting(name: str) -> str | None:
    """As pip would read it: the environment first, then its files from the most specific."""
    if value := os.environ.get("PIP_" + name.upper().replace("-", "_")):
        return value
    files = [
        platformdirs.site_config_path("pip") / "pip.conf",
        "/etc/pip.conf",
        Path.home() / ".pip" / "pip.conf",
        Path.home() / ".config" / "pip" / "pip.conf",
        platformdirs.user_config_path("pip") / "pip.conf",
        Path(sys.prefix) / "pip.conf",
        os.environ.get("PIP_CONFIG_FILE", ""),
    ]
    config = configparser.RawConfigParser()
    config.read(map(str, files))
    return next(filter(None, (config.get(section, name, fallback=None) for section in ("install", "global"))), None)


def _finder() -> "PackageFinder":
    from unearth import PackageFinder  # noqa: PLC0415 - slow to import, and a cached build never needs it
    from unearth.fetchers import PyPIClient  # noqa: PLC0415

    authorities = pip_setting("cert") or os.environ.get("REQUESTS_CA_BUNDLE") or True
    finder = PackageFinder(
        session=PyPIClient(verify=authorities, timeout=60),  # type: ignore[arg-type, unused-ignore]
        index_urls=(pip_setting("index-url") or "").split(),
        trusted_hosts=(pip_setting("trusted-host") or "").split(),
        no_binary=[":all:"],
        ignore_compatibility=True,
    )
    for url in (pip_setting("extra-index-url") or "").split():
        finder.add_index_url(url)
    for location in (pip_setting("find-links") or "").split():
        finder.add_find_links(location)
    return finder


def find_sdist(name: str, version: str | None) -> tuple[str, str]:
    """The version and URL of a source distribution; the newest if no version is given."""
    wanted = f"{name}=={version}" if version else name
    hint = "Check the network and pip's index-url, or pass --source DIR."
    try:
        best = _finder().find_best_match(wanted).best
    except Exception as error:  # noqa: BLE001 - the index client lets its HTTP library's errors through
        raise BuildError(f"The package index could not be asked for {wanted}: {error}", hint) from None
    if best is None:
        raise BuildError(f"The package index has no source distribution of {wanted}.", hint)
    return str(best.version), best.link.url_without_fragment


def download(url: str, target: Path, reporter: Reporter) -> None:
    import requests  # noqa: PLC0415 - as above

    address = urlsplit(url)
    name = Path(address.path).name
    if address.scheme == "file":
        shutil.copyfile(unquote(address.path), target)
        return
    try:
        with (
            requests.get(url, stream=True, timeout=60, verify=pip_setting("cert") or True) as response,
            target.open("wb") as file,
            reporter.task(f"Downloading {name}", "bytes") as progress,
        ):
            response.raise_for_status()
            for chunk in response.iter_content(CHUNK):
                file.write(chunk)
                progress(file.tell(), int(response.headers.get("Content-Length", 0)))
    except requests.RequestException as error:
        # The library's own message holds the URL, which may hold a password.
        cause = f"status {error.response.status_code}" if error.response is not None else type(error).__name__
        raise BuildError(f"Cannot download {name} from {address.hostname}: {cause}.", "Check the network.") from None
