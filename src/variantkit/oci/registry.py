"""A repository in a registry."""

import io
from collections.abc import Callable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import requests
from oras.container import Container

from variantkit.errors import IntegrityError, NotFoundError, RegistryError
from variantkit.model.base import digest_of
from variantkit.net import http
from variantkit.net.parallel import in_parallel
from variantkit.net.retries import Retries, TransientError
from variantkit.oci.credentials import Credentials
from variantkit.oci.reference import RegistryName
from variantkit.oci.repository import Repository, incomplete_tag_list, until_caught_up
from variantkit.oci.spec import (
    INDEX_TYPES,
    MANIFEST,
    MANIFEST_TYPES,
    MAX_ENTRIES,
    MAX_TAGS,
    Descriptor,
    Index,
    decode,
    json_object,
    too_many_tags,
)
from variantkit.oci.transport import Transport
from variantkit.reporter import SILENT, Progress, Reporter

# Some registries list every tag on one page, and a tag has up to 128 characters.
_MAX_TAG_PAGE_BYTES = 128 << 20
# Quay answers 404 unless Accept names the exact type.
_ACCEPTED = {"Accept": ", ".join((*INDEX_TYPES, *MANIFEST_TYPES))}
_AnswerT = TypeVar("_AnswerT")


def _retrying_not_found(ask: Callable[[], _AnswerT]) -> _AnswerT:
    """Asks a second time after a 404.

    A single 404 may come from a proxy or a lagging replica, and writers act on what they believe is lost.
    """
    with suppress(NotFoundError):
        return ask()
    return ask()


def _stated_digest(response: requests.Response) -> str | None:
    stated = response.headers.get("Docker-Content-Digest", "")
    return stated if stated.startswith("sha256:") else None


class _Upload(io.FileIO):
    """A file that reports how much of it has been read."""

    def __init__(self, path: Path, size: int, progress: Progress | None, retries: Retries) -> None:
        super().__init__(path)
        self._size, self._progress, self._retries = size, progress, retries

    def rewound(self) -> "_Upload":
        self.seek(0)
        return self

    def read(self, _size: int | None = -1, /) -> bytes:
        piece = super().read(http.PIECE_BYTES)
        self._retries.moved()
        if self._progress:
            self._progress(self.tell(), self._size)
        return piece


class Registry(Repository):
    def __init__(
        self, name: RegistryName, ca_file: str | None, login: Credentials | None, reporter: Reporter = SILENT
    ) -> None:
        # A replica may not yet have a tag that was just written, so what this command wrote is remembered.
        self._written: dict[str, bytes] = {}
        self._listed: set[str] = set()
        self._read: dict[str, bytes] = {}
        """Each manifest that was read whole or written, by the name that it had and by its digest."""
        self.reference = str(name)
        self._host, self._reporter = name.host, reporter
        self._client = Transport(name, ca_file, login, reporter)
        self._container = Container(name.path, registry=name.api_host)
        self._container.registry, self._container.namespace, self._container.repository = name.api_host, None, name.path

    @property
    def accepted_login(self) -> Credentials | None:
        return self._client.accepted_login

    def _url(self, address: str) -> str:
        return f"{self._client.prefix}://{address}"

    def _document(self, url: str, key: str, **arguments: Any) -> requests.Response:  # noqa: ANN401 - the transport's
        """Fetches JSON. A cut response may go unnoticed, so one with no digest must be an object that has `key`."""
        for attempt in Retries(self._reporter):
            with attempt:
                response = self._client.request_once(url, **arguments)
                if not _stated_digest(response) and key not in json_object(response.content):
                    raise TransientError(f"{self.reference} sent an answer that is cut or garbled.")
        return response

    def _unchanged_manifest(self, name: str, url: str) -> bytes | None:
        """Docker Hub counts each GET of a manifest against its limit on pulls, and no HEAD."""
        if name not in self._read:
            return None
        try:
            return self._read.get(_stated_digest(self._client.request_once(url, "HEAD", headers=_ACCEPTED)) or "")
        except RegistryError:
            return None  # the GET retries, or explains

    def _remember(self, name: str, content: bytes) -> None:
        self._read |= {name: content, digest_of(content): content}

    def _read_manifest(self, name: str) -> bytes:
        url = self._url(self._container.manifest_url(name))
        if content := self._unchanged_manifest(name, url):
            return content
        ask = partial(self._document, url, "schemaVersion", headers=_ACCEPTED)
        try:
            response = _retrying_not_found(ask) if name in self._listed or name.startswith("sha256:") else ask()
        except NotFoundError:
            if name in self._written:
                return self._written[name]
            raise
        if _stated_digest(response) not in (None, digest_of(response.content)):
            raise IntegrityError(f"The manifest {name} from {self.reference} does not match its digest.", "Try again.")
        self._remember(name, response.content)
        return response.content

    def _put_manifest(self, content: bytes, media_type: str, name: str) -> None:
        url = self._url(self._container.manifest_url(name))
        self._client.do_request(url, "PUT", headers={"Content-Type": media_type}, body=lambda: content)
        self._remember(name, content)

    def write_manifest(self, content: bytes, media_type: str, tag: str) -> None:
        self._put_manifest(content, media_type, tag)
        self._written[tag] = content

    def write_listed_manifest(self, content: bytes) -> None:
        self._put_manifest(content, MANIFEST, digest_of(content))

    def _delete_manifest(self, digest: str) -> None:
        with suppress(NotFoundError):
            self._client.do_request(self._url(self._container.manifest_url(digest)), "DELETE")

    def delete_manifests(self, digests: Sequence[str]) -> None:
        in_parallel(self._delete_manifest, digests, workers=8)
        self._written = {tag: content for tag, content in self._written.items() if digest_of(content) not in digests}

    def expect_to_write(self) -> None:
        self._client.ask_for_push()

    def has_blob(self, blob: Descriptor) -> bool:
        try:
            _retrying_not_found(lambda: self._client.get_blob(self._container, blob.digest, head=True))
        except NotFoundError:
            return False
        return True

    def _stream_once(self, blob: Descriptor, start: int) -> Iterator[bytes]:
        # Always start at the registry, because the storage URL that it redirects to soon expires.
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        url = self._url(self._container.get_blob_url(blob.digest))
        response = self._client.request_once(url, headers=headers, stream=True)
        skip = 0 if response.status_code == HTTPStatus.PARTIAL_CONTENT else start
        for chunk in http.body_pieces(response):
            if len(chunk) > skip:
                yield chunk[skip:]
            skip = max(0, skip - len(chunk))

    def stream_blob(self, blob: Descriptor, start: int = 0) -> Iterator[bytes]:
        retries = Retries(self._reporter)
        for attempt in retries:
            if start >= blob.size:
                return
            with attempt:
                for chunk in self._stream_once(blob, start):
                    start += len(chunk)
                    yield chunk
                    retries.moved(kept_bytes=len(chunk))
                if start < blob.size:
                    raise TransientError(f"{self.reference} ended the download of {blob.digest} early.")

    def _upload_once(self, blob: Descriptor, upload: _Upload, retries: Retries) -> None:
        session = self._client.request_once(self._url(self._container.upload_blob_url()), "POST")
        location = http.checked_url(session.headers.get("Location"), self._host, "Location", session.url)
        self._client.request_once(
            f"{location}{'&' if '?' in location else '?'}digest={blob.digest}",
            "PUT",
            headers={"Content-Type": "application/octet-stream"},
            body=upload.rewound,
            moved_at=lambda: retries.moved_at,
        )

    def write_blob(self, blob: Descriptor, file: Path, progress: Progress | None = None) -> None:
        # A broken upload starts again, because Quay reports the bytes that it has received off by one.
        retries = Retries(self._reporter)
        for attempt in retries:
            with attempt, _Upload(file, blob.size, progress, retries) as upload:
                self._upload_once(blob, upload, retries)

    def _next_page(self, page: requests.Response) -> str | None:
        # A garbled header must not pass for the last page, or callers would act on an incomplete list.
        if any("rel" not in link for link in page.links.values()):
            raise http.malformed(self._host, "Link header")
        link = page.links.get("next")
        return http.checked_url(link["url"], self._host, "Link", page.url) if link else None

    def _page(self, url: str, found: AbstractSet[str]) -> tuple[list[str], str | None]:
        """The tags on one page, and the URL of the next."""
        for attempt in Retries(self._reporter):
            with attempt:
                page = self._client.request_once(url, limit=_MAX_TAG_PAGE_BYTES)
                written = json_object(page.content).get("tags", "absent")
                tags, following = [] if written is None else written, self._next_page(page)
                is_sound = isinstance(tags, list) and all(isinstance(tag, str) for tag in tags)
                if not is_sound or (following and found >= set(tags)):
                    raise TransientError(f"{self.reference} sent a page of its tags that is cut, garbled or empty.")
        return tags, following

    def _pages(self) -> set[str]:
        """The tags of all pages. Raises if a page cannot be read."""
        first, found = self._url(self._container.tags_url()), set[str]()
        try:
            tags, following = _retrying_not_found(partial(self._page, first, found))
        except NotFoundError:
            return found  # nothing has been pushed yet
        last = None
        while True:
            found.update(tags)
            last = tags[-1] if tags else last
            if len(found) > MAX_TAGS:
                raise too_many_tags(self.reference)
            if following:
                try:
                    tags, following = _retrying_not_found(partial(self._page, following, found))
                except NotFoundError:
                    raise incomplete_tag_list(self, "a page is missing") from None
                continue
            tags, following = self._page_after(last, first) if last else ([], None)
            if found.issuperset(tags):
                return found

    def _page_after(self, tag: str, first: str) -> tuple[list[str], str | None]:
        """Asks for tags after the last one, because a page that has lost its Link header looks like the last page.

        Some registries refuse such a request, which counts as no more tags.
        """
        try:
            return self._page(f"{first}{'&' if '?' in first else '?'}last={quote(tag)}", frozenset())
        except TransientError:
            raise
        except RegistryError:
            return [], None

    def _list(self) -> set[str]:
        """Lists the tags. One that was in an earlier list counts as deleted only if it cannot be fetched either."""
        found = self._pages()
        missed = sorted(self._listed - found)
        served = in_parallel(self.tagged_digest, missed, workers=8)
        self._listed = found | {tag for tag, digest in zip(missed, served, strict=True) if digest}
        return self._listed

    def tags(self) -> list[str]:
        return sorted({*self._list(), *self._written})

    def tags_after(self, written: str) -> list[str]:
        for _ in until_caught_up():
            if written in (found := self._list()):
                return sorted(found)
        raise incomplete_tag_list(self, f"it lacks {written}")

    def referrers(self, digest: str) -> list[Descriptor]:
        url: str | None = self._url(f"{self._container.registry}/v2/{self._container.api_prefix}/referrers/{digest}")
        found: dict[str, Descriptor] = {}
        while url and len(found) <= MAX_ENTRIES:
            try:
                page = _retrying_not_found(partial(self._document, url, "manifests"))
            except RegistryError as error:
                if found or isinstance(error, TransientError):
                    raise
                return []  # there is no such API, or, on Quay, no such subject
            is_empty = json_object(page.content).get("manifests") is None  # as Go writes an empty list
            listed = () if is_empty else decode(page.content, Index, "The list of referrers").manifests
            url = self._next_page(page)
            if url and found.keys() >= {each.digest for each in listed}:
                raise http.malformed(self._host, "list of referrers")
            found |= {each.digest: each for each in listed}
        return list(found.values())
