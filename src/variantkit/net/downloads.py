"""Downloads files, and caches those that are pinned by a digest."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, IntegrityError, RegistryError
from variantkit.net.package_index import pip_setting, split_url
from variantkit.reporter import Progress, Reporter
from variantkit.system.files import file_digest, locked
from variantkit.system.machine import SYSTEM

if TYPE_CHECKING:
    from variantkit.net.retries import Retries

UNFINISHED = ".part"


def _download_once(url: str, target: Path, progress: Progress, retries: "Retries") -> None:
    """Adds to what `target` holds, if the server can start from there."""
    import requests  # noqa: PLC0415 - slow to import, and a cached build never needs it

    from variantkit.net.http import body_pieces, send  # noqa: PLC0415
    from variantkit.net.retries import RETRIED_STATUSES, TransientError, retry_after  # noqa: PLC0415

    with requests.Session() as session, target.open("ab") as file:
        kept = file.tell()
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={kept}-"} if kept else {})
        response = send(session, "GET", url, headers=headers, verify=pip_setting("cert") or True)
        if kept and response.status_code == requests.codes.range_not_satisfiable:
            response.close()
            return
        if not response.ok:
            response.close()
            message = f"{urlsplit(url).hostname} answered with status {response.status_code}."
            if response.status_code in RETRIED_STATUSES:
                raise TransientError(message, retry_after(response.headers.get("Retry-After")))
            raise RegistryError(message)
        is_resumed = response.headers.get("Content-Range", "").startswith(f"bytes {kept}-")
        if not is_resumed:
            kept = file.seek(file.truncate(0))
        stated_size = re.fullmatch(r"[0-9]{1,18}", response.headers.get("Content-Length", ""))
        can_resume = is_resumed or response.headers.get("Accept-Ranges") == "bytes"
        for piece in body_pieces(response):
            retries.moved(kept_bytes=len(piece) if can_resume else 0)
            file.write(piece)
            progress(file.tell(), kept + int(stated_size[0]) if stated_size else 0)


def _transfer(url: str, target: Path, reporter: Reporter) -> None:
    from variantkit.net.retries import Retries  # noqa: PLC0415 - slow to import

    address = split_url(url)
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
    """With a digest, it goes on from the bytes that `target` has."""
    if not sha256:
        target.unlink(missing_ok=True)
    for is_resumed in (True, False) if target.exists() else (False,):
        _transfer(url, target, reporter)
        if not sha256 or (found := file_digest(target)) == f"sha256:{sha256}":
            return
        target.unlink()
        if not is_resumed:
            message = f"{Path(urlsplit(url).path).name} has digest {found}, and should have sha256:{sha256}."
            raise IntegrityError(message, "Nothing of it was kept. Try again; if it persists, use another mirror.")


def cached_file(sha256: str) -> Path:
    # Downloads and OCI blobs share one directory, which `gc` cleans.
    return cache_directory() / "blobs" / sha256


def is_cached(sha256: str) -> bool:
    return cached_file(sha256).exists()


@contextmanager
def cached_download(sha256: str, find_url: Callable[[], str], reporter: Reporter) -> Iterator[Path]:
    """A file from the cache. It is downloaded only if it is missing or damaged there."""
    path = cached_file(sha256)
    with locked(path.with_suffix(".lock"), reporter):
        if not path.exists() or file_digest(path) != f"sha256:{sha256}":
            unfinished = path.with_suffix(UNFINISHED)
            download(find_url(), unfinished, reporter, sha256)
            SYSTEM.replace(unfinished, path)
        yield path
