"""Requests to the Hugging Face hub, or to a mirror of it.

huggingface_hub's own downloads check no digest, start again after a cancel, and cannot be stopped from another thread.
"""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from http import HTTPStatus
from itertools import islice
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote, urlsplit

import requests
from huggingface_hub import constants
from huggingface_hub.utils import get_token  # type: ignore[attr-defined]

from variantkit.errors import InputError, IntegrityError, RegistryError, VariantkitError
from variantkit.model.base import suggest
from variantkit.model.recipe.models import COMMIT, HUB_DIGEST, HubBlob, HubFile, HubQuant
from variantkit.net import http
from variantkit.net.retries import RETRIED_STATUSES, Retries, TransientError, retry_after
from variantkit.reporter import Reporter

_HUB = "https://huggingface.co"
_LOG_IN = "set HF_TOKEN or run `hf auth login`"
_CHECK_NETWORK = "Check the network and HF_ENDPOINT."
_REFUSED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_MOST_REDIRECTS = 10
_LISTING_PIECES, _MOST_PAGES = 32, 50
_RANGE_BYTES = 8 << 30
"""The hub's storage sends no more than 50 GB in one answer."""


class UnreachableError(RegistryError):
    """The hub does not answer at all."""


def _origin(url: str) -> tuple[str, str | None, int]:
    address = urlsplit(url)
    return address.scheme, address.hostname, address.port or (443 if address.scheme == "https" else 80)


def _endpoint() -> str:
    try:
        return http.checked_url((os.environ.get("HF_ENDPOINT") or _HUB).rstrip("/"), None, "")
    except RegistryError:
        raise InputError("HF_ENDPOINT is not an address.", "Write it as https://HOST, or unset it.") from None


def _token() -> str | None:
    try:
        token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()
    except Exception as error:  # noqa: BLE001 - it may read a file or renew a login, and its words may hold secrets
        message = f"Cannot get your token for the hub ({type(error).__name__})."
        raise InputError(message, f"To log in again, {_LOG_IN}.") from None
    if token and not re.fullmatch(r"[!-~]+", token):
        raise InputError("Your token for the hub holds a character that no token has.", f"To replace it, {_LOG_IN}.")
    return token


def _stated(answers: list[requests.Response], linked: str, plain: str) -> str:
    """A redirect describes the file in a header of the hub's own. The plain one would describe the redirect."""
    values = [answer.headers.get(linked) for answer in answers]
    values += [answer.headers.get(plain) for answer in answers if not answer.is_redirect]
    return next(filter(None, values), "")


def _blob_in(answers: list[requests.Response], file: HubFile) -> HubBlob | None:
    commit = _stated(answers, "X-Repo-Commit", "X-Repo-Commit")
    digest = _stated(answers, "X-Linked-ETag", "ETag").removeprefix("W/").strip('"')
    size = _stated(answers, "X-Linked-Size", "Content-Length")
    if COMMIT.fullmatch(commit) and HUB_DIGEST.fullmatch(digest) and re.fullmatch(r"[0-9]{1,18}", size):
        return HubBlob(file.at(commit), digest, int(size))
    return None


class HubClient:
    def __init__(self, session: requests.Session, reporter: Reporter) -> None:
        self._session, self._reporter = session, reporter
        self._endpoint, self._token = _endpoint(), _token()
        self._verify = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR") or True
        self.name = urlsplit(self._endpoint).hostname

    def describe(self, file: HubFile) -> HubBlob:
        for attempt in Retries(self._reporter):
            with attempt:
                blob = self._describe_once(file)
        if COMMIT.fullmatch(file.revision) and blob.file != file:
            raise IntegrityError(f"{self.name} offers {blob.file} in place of {file}.", "Check HF_ENDPOINT.")
        return blob

    def content(self, blob: HubBlob, start: int) -> Iterator[bytes]:
        """From `start` to its end, however often the connection is cut."""
        while start < blob.size:
            retries, end = Retries(self._reporter), min(blob.size, start + _RANGE_BYTES)
            for attempt in retries:
                with attempt:
                    for piece in self._range(blob.file, start, end):
                        start += len(piece)
                        yield piece
                        retries.moved(kept_bytes=len(piece))

    def _describe_once(self, file: HubFile) -> HubBlob:
        answers = []
        try:
            for answer in self._answers("HEAD", self._url(file)):
                answer.close()
                answers.append(answer)
                if answer.ok and (blob := _blob_in(answers, file)):
                    return blob
        except TransientError as error:
            # No second try, so that a dead network is reported at once.
            raise UnreachableError(f"Cannot download {file}. {error.message}", _CHECK_NETWORK) from None
        if not answers[-1].ok:
            raise self._failure(file, answers[-1])
        message = f"{self.name} does not give the commit, digest and size of {file}, so it could not be checked."
        raise RegistryError(message, "Check HF_ENDPOINT and any proxy, or download the file yourself and give that.")

    def _range(self, file: HubFile, start: int, end: int) -> Iterator[bytes]:
        # Always from the hub: the storage URL that it redirects to soon expires.
        *_, answer = self._answers("GET", self._url(file), Range=f"bytes={start}-{end - 1}")
        if not answer.ok:
            answer.close()
            raise self._failure(file, answer)
        sent_from = re.match(r"bytes ([0-9]{1,18})-", answer.headers.get("Content-Range", ""))
        position = int(sent_from[1]) if sent_from else 0  # a mirror may send the whole file
        if position > start:
            answer.close()
            raise http.malformed(self.name, "Content-Range header")
        for piece in http.body_pieces(answer):
            if wanted := piece[max(0, start - position) : end - position]:
                yield wanted
            position += len(piece)
            if position >= end:
                return
        raise TransientError(f"{self.name} ended the download of {file.path} early.")

    def _url(self, file: HubFile) -> str:
        return f"{self._endpoint}/{file.repository}/resolve/{file.revision}/{quote(file.path)}"

    def _is_the_hub(self, url: str) -> bool:
        return _origin(url) == _origin(self._endpoint)

    def _login_for(self, url: str) -> Callable[[requests.PreparedRequest], requests.PreparedRequest] | None:
        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            if self._token and self._is_the_hub(url):
                request.headers["Authorization"] = f"Bearer {self._token}"
            return request

        # As `auth` it keeps ~/.netrc out. With none, requests uses the login that a mirror's address holds.
        return None if urlsplit(url).username else authorize

    def _answers(self, method: str, url: str, **headers: str) -> Iterator[requests.Response]:
        """Each redirect, and then the answer that they lead to."""
        options: dict[str, Any] = {"headers": headers | {"Accept-Encoding": "identity"}, "verify": self._verify}
        for _ in range(_MOST_REDIRECTS):
            answer = http.send(self._session, method, url, auth=self._login_for(url), allow_redirects=False, **options)
            yield answer
            if not answer.is_redirect:
                return
            answer.close()
            url = http.checked_url(answer.headers["Location"], self.name, "Location", url)
        raise RegistryError(f"{self.name} redirects without end.", _CHECK_NETWORK)

    def _listing_page(self, url: str, file: HubFile) -> tuple[list[str], str | None]:
        """Its files, and the address of the next page."""
        *_, answer = self._answers("GET", url)
        if not answer.ok:
            answer.close()
            raise self._failure(file, answer)
        try:
            entries = json.loads(b"".join(islice(http.body_pieces(answer), _LISTING_PIECES)))
            paths = [str(entry["path"]) for entry in entries if entry["type"] == "file"]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise http.malformed(self.name, "list of files") from None
        following = answer.links.get("next", {}).get("url")
        return paths, following and http.checked_url(following, self.name, "Link", url)

    def files_of(self, wanted: HubQuant) -> list[str]:
        """The paths of the repository's files, less any that could not be stored."""
        paths: list[str] = []
        url: str | None = f"{self._endpoint}/api/models/{wanted.repository}/tree/{wanted.revision}?recursive=true"
        for _ in range(_MOST_PAGES):
            if url is None:
                return [path for path in paths if HubFile.parse(str(wanted.file(path)))]
            try:
                page, url = self._listing_page(url, wanted.file(""))
            except TransientError as error:
                raise UnreachableError(f"Cannot list the files of {wanted}. {error.message}", _CHECK_NETWORK) from None
            paths += page
        raise InputError(f"{wanted.repository} has too many files to choose from.", "Write it as hf:OWNER/REPO/FILE.")

    def _files_beside(self, file: HubFile) -> list[str]:
        """The repository's files, for a suggestion in a message."""
        with suppress(VariantkitError):
            paths = self.files_of(HubQuant(file.repository, revision=file.revision))
            return [path for path in paths if path.endswith(PurePosixPath(file.path).suffix)] or paths
        return []

    def _failure(self, file: HubFile, answer: requests.Response) -> VariantkitError:
        """A file with no path stands for its repository's listing."""
        status, code, repository = answer.status_code, answer.headers.get("X-Error-Code"), file.repository
        message = f"Cannot download {file}: {urlsplit(answer.url).hostname} answered with status {status}."
        is_lapsed = status in _REFUSED and not code and not self._is_the_hub(answer.url)
        if status in RETRIED_STATUSES or is_lapsed:
            return TransientError(message, retry_after(answer.headers.get("Retry-After")))
        if code == "GatedRepo":
            hint = f"Accept its terms on its page at {self.name}, and {_LOG_IN}."
            return InputError(f"{repository} is gated, and you have not been given access.", hint)
        if code == "RevisionNotFound":
            return InputError(f"{repository} has no revision {file.revision}.", "Name a branch, tag or commit.")
        is_unlisted = status == HTTPStatus.NOT_FOUND and not file.path
        if code == "RepoNotFound" or status == HTTPStatus.UNAUTHORIZED or is_unlisted:
            hint = f"Check the name. If it is private, {_LOG_IN}."
            return InputError(f"{self.name} has no repository {repository} that you may read.", hint)
        if status == HTTPStatus.NOT_FOUND:
            hint = suggest(file.path, self._files_beside(file)) or "Check the name."
            return InputError(f"{repository} has no file {file.path}.", hint)
        hint = f"Check the name and your token: {_LOG_IN}. Or give --model a file."
        return InputError(message, hint) if status in _REFUSED else RegistryError(message, _CHECK_NETWORK)
