"""A repository in a registry."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import requests
from oras.container import Container

from variantkit.errors import InputError, IntegrityError, NotFoundError, RegistryError
from variantkit.events import SILENT, Progress, Reporter
from variantkit.model.base import digest_of
from variantkit.net import http
from variantkit.net.parallel import in_parallel
from variantkit.net.retries import Retries, TransientError
from variantkit.oci.credentials import Credentials
from variantkit.oci.registry_name import RegistryName
from variantkit.oci.repository import Repository
from variantkit.oci.spec import INDEX_TYPES, MANIFEST_TYPES, Descriptor, Index, decode
from variantkit.oci.tags import MAX_TAGS, too_many_tags
from variantkit.oci.transport import Transport, json_object

# Some registries list every tag on one page, and a tag has up to 128 characters.
_MAX_TAG_PAGE_BYTES = 128 << 20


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
        self.reference = str(name)
        self._host, self._reporter = name.host, reporter
        self._client = Transport(name, ca_file, login, reporter)
        self._container = Container(name.path, registry=name.api_host)
        self._container.registry, self._container.namespace, self._container.repository = name.api_host, None, name.path

    def _url(self, address: str) -> str:
        return f"{self._client.prefix}://{address}"

    def _read_manifest(self, name: str) -> bytes:
        # Quay answers 404 unless Accept names the exact type.
        url = self._url(self._container.manifest_url(name))
        try:
            response = self._client.do_request(url, headers={"Accept": ", ".join((*INDEX_TYPES, *MANIFEST_TYPES))})
        except NotFoundError:
            if name in self._written:
                return self._written[name]
            raise
        stated = response.headers.get("Docker-Content-Digest", "")
        if stated.startswith("sha256:") and stated != digest_of(response.content):
            raise IntegrityError(f"The manifest {name} from {self.reference} does not match its digest.", "Try again.")
        return response.content

    def write_manifest(self, content: bytes, media_type: str, tag: str) -> None:
        url = self._url(self._container.manifest_url(tag))
        self._client.do_request(url, "PUT", headers={"Content-Type": media_type}, body=lambda: content)
        self._written[tag] = content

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
            self._client.get_blob(self._container, blob.digest, head=True)
        except NotFoundError:
            return False
        return True

    def _stream_once(self, blob: Descriptor, start: int) -> Iterator[bytes]:
        # Always from the registry: the storage URL that it redirects to soon expires.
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
        # A broken upload starts again: Quay's account of how much it holds is off by one.
        retries = Retries(self._reporter)
        for attempt in retries:
            with attempt, _Upload(file, blob.size, progress, retries) as upload:
                self._upload_once(blob, upload, retries)

    def _next_page(self, page: requests.Response) -> str | None:
        # To take a garbled header for the last page could move an engine's tag back to an older release.
        if any("rel" not in link for link in page.links.values()):
            raise http.malformed(self._host, "Link header")
        link = page.links.get("next")
        return http.checked_url(link["url"], self._host, "Link", page.url) if link else None

    def tags(self) -> list[str]:
        found: set[str] = set()
        url: str | None = self._url(self._container.tags_url())
        with suppress(NotFoundError):
            while url:
                page = self._client.do_request(url, limit=_MAX_TAG_PAGE_BYTES)
                listed = json_object(page.content).get("tags")
                count_before = len(found)
                if isinstance(listed, list):
                    found.update(tag for tag in listed if isinstance(tag, str))
                if len(found) > MAX_TAGS:
                    raise too_many_tags(self.reference)
                url = self._next_page(page) if len(found) > count_before else None
        return sorted({*found, *self._written})

    def referrers(self, digest: str) -> list[Descriptor]:
        url = self._url(f"{self._container.registry}/v2/{self._container.api_prefix}/referrers/{digest}")
        try:
            return list(decode(self._client.do_request(url).content, Index, "The list of referrers").manifests)
        except TransientError:
            raise
        except (RegistryError, InputError):
            # There is no such API, or, on Quay, no such subject.
            return []
