"""Reads a repository's releases from GitHub's API, or from the mirror that VARIANTKIT_GITHUB_API names."""

import os
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TypeVar
from urllib.parse import quote, urlsplit

import requests
from pydantic import Field, TypeAdapter, ValidationError

from variantkit.errors import InputError, NotFoundError, RegistryError
from variantkit.model.base import Stored
from variantkit.net.http import body_pieces, checked_url, malformed, send
from variantkit.net.retries import RETRIED_STATUSES, Retries, TransientError, retry_after
from variantkit.reporter import Reporter

AnswerT = TypeVar("AnswerT")
PUBLIC_API = "https://api.github.com"
_REPOSITORY = re.compile(r"https://github\.com/([\w.-]+/[\w.-]+?)(\.git)?/?", re.ASCII)
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_PAGE_SIZE = 30
_MAX_PAGES = 5
"""GitHub allows 60 requests an hour without a token."""
_MAX_ANSWER_BYTES = 32 << 20
_LONGEST_WAIT = 60


class Asset(Stored):
    name: str
    size: int = Field(ge=0)
    url: str = Field(alias="browser_download_url")
    digest: str | None = None
    """GitHub has none for files that were uploaded before June 2025."""
    state: str = "uploaded"

    @property
    def sha256(self) -> str | None:
        found = re.fullmatch(r"sha256:([0-9a-f]{64})", self.digest or "")
        return found[1] if found else None

    def address(self) -> str:
        return checked_url(self.url, urlsplit(_api()).hostname, "download")


class GitHubRelease(Stored):
    tag: str = Field(alias="tag_name", max_length=255)
    is_draft: bool = Field(default=False, alias="draft")
    is_prerelease: bool = Field(default=False, alias="prerelease")
    assets: tuple[Asset, ...] = ()

    @property
    def uploaded(self) -> list[Asset]:
        return [asset for asset in self.assets if asset.state == "uploaded"]


def repository_of(url: str | None) -> str | None:
    """`OWNER/NAME`, if that is the address of a repository on GitHub."""
    found = _REPOSITORY.fullmatch(url or "")
    return found[1] if found else None


def _api() -> str:
    base = os.environ.get("VARIANTKIT_GITHUB_API", "").strip().rstrip("/") or PUBLIC_API
    try:
        return checked_url(base, None, "")
    except RegistryError:
        raise InputError("VARIANTKIT_GITHUB_API is not an address.", "Write it as https://HOST/PATH.") from None


def headers_for(url: str) -> dict[str, str]:
    """The token goes to GitHub's own API alone: not to a mirror, nor to wherever an answer points."""
    token = os.environ.get("GH_TOKEN", "").strip()
    if not token or not url.startswith(f"{PUBLIC_API}/"):
        return _HEADERS
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError("GH_TOKEN is not a token.", "Set it to the token alone, or unset it.")
    return _HEADERS | {"Authorization": f"Bearer {token}"}


def _seconds_of_rate_limit(response: requests.Response) -> float | None:
    if response.status_code not in (requests.codes.forbidden, requests.codes.too_many_requests):
        return None
    reset = response.headers.get("X-RateLimit-Reset", "")
    is_used_up = response.headers.get("X-RateLimit-Remaining") == "0" and re.fullmatch(r"[0-9]{1,10}", reset)
    asked = retry_after(response.headers.get("Retry-After"))
    return max(0.0, int(reset) - time.time()) + 1 if asked is None and is_used_up else asked


def _refusal(response: requests.Response) -> RegistryError:
    host, status = urlsplit(response.url).hostname, response.status_code
    if (wait := _seconds_of_rate_limit(response)) is not None:
        if wait <= _LONGEST_WAIT:
            return TransientError(f"The rate limit of {host} is used up.", wait)
        end = datetime.fromtimestamp(time.time() + wait, UTC).astimezone()
        hint = "Try again then. On GitHub itself, a token in GH_TOKEN raises the limit."
        return RegistryError(f"The rate limit of {host} is used up until {end:%H:%M}.", hint)
    message = f"{host} answered with status {status}."
    if status in RETRIED_STATUSES:
        return TransientError(message, retry_after(response.headers.get("Retry-After")))
    if status == requests.codes.not_found:
        return NotFoundError(message)
    if status == requests.codes.unauthorized and "Authorization" in headers_for(response.url):
        return RegistryError("GitHub refused the token in GH_TOKEN.", "Renew it, or unset it.")
    return RegistryError(message, "Check the network and any proxy. VARIANTKIT_GITHUB_API names a mirror.")


def _body(response: requests.Response) -> bytes:
    body = bytearray()
    for piece in body_pieces(response):
        body += piece
        if len(body) > _MAX_ANSWER_BYTES:
            raise malformed(urlsplit(response.url).hostname, "list of releases")
    return bytes(body)


class GitHub:
    def __init__(self, repository: str, reporter: Reporter) -> None:
        """`repository` is `OWNER/NAME`."""
        self.repository, self._reporter = repository, reporter
        self._url = f"{_api()}/repos/{repository}"

    def _get(self, url: str, form: TypeAdapter[AnswerT]) -> tuple[AnswerT, str | None]:
        """The answer, and the address of its next page."""
        host = urlsplit(url).hostname
        try:
            for attempt in Retries(self._reporter):
                with attempt, requests.Session() as session:
                    response = send(session, "GET", url, headers=headers_for(url))
                    if not response.ok:
                        response.close()
                        raise _refusal(response)
                    body = _body(response)
        except TransientError as error:
            hint = "Check the network, and try again. VARIANTKIT_GITHUB_API names a mirror."
            raise RegistryError(f"Cannot ask for the releases of {self.repository}. {error.message}", hint) from None
        following = response.links.get("next", {}).get("url")
        try:
            return form.validate_json(body), checked_url(following, host, "Link", url) if following else None
        except ValidationError:
            raise malformed(host, "list of releases") from None

    def releases(self) -> Iterator[GitHubRelease]:
        """The recent ones, newest first. A page is asked for only when the one before it is used up."""
        url: str | None = f"{self._url}/releases?per_page={_PAGE_SIZE}"
        for _ in range(_MAX_PAGES):
            if url is None:
                return
            try:
                page, url = self._get(url, TypeAdapter(list[GitHubRelease]))
            except NotFoundError:
                message = f"{urlsplit(self._url).hostname} has no repository {self.repository}."
                raise NotFoundError(message, "Check `upstream` in the recipe, and VARIANTKIT_GITHUB_API.") from None
            yield from (release for release in page if not release.is_draft)

    def release(self, tag: str) -> GitHubRelease | None:
        try:
            return self._get(f"{self._url}/releases/tags/{quote(tag, safe='')}", TypeAdapter(GitHubRelease))[0]
        except NotFoundError:
            return None
