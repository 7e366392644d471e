"""A repository in a registry."""

import io
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from itertools import count
from pathlib import Path
from urllib.parse import urljoin

import requests
from oras.container import Container

from variantkit.errors import InputError, IntegrityError, NotFoundError, RegistryError
from variantkit.events import Progress
from variantkit.files import CHUNK
from variantkit.model.base import digest_of
from variantkit.oci.credentials import Credentials
from variantkit.oci.documents import INDEX, MANIFEST, Descriptor, Index, decode
from variantkit.oci.reference import RegistryName
from variantkit.oci.repository import Repository
from variantkit.oci.transport import TransientError, Transport, json_object, pause

_MAX_TAGS = 1_000_000
_DOWNLOAD_CHUNK = CHUNK // 4


class _Upload(io.FileIO):
    """A file that reports how much of it has been read."""

    def __init__(self, path: Path, size: int, progress: Progress | None) -> None:
        super().__init__(path)
        self._size, self._progress = size, progress

    def read(self, _size: int | None = -1, /) -> bytes:
        chunk = super().read(CHUNK)
        if self._progress:
            self._progress(self.tell(), self._size)
        return chunk


class Registry(Repository):
    def __init__(self, name: RegistryName, ca_file: str | None, login: Credentials | None) -> None:
        self.reference = str(name)
        self._client = Transport(name.api_host, name.path, plain_http=name.plain_http, ca_file=ca_file, login=login)
        self._container = Container(name.path, registry=name.api_host)
        self._container.registry, self._container.namespace, self._container.repository = name.api_host, None, name.path

    def _url(self, address: str) -> str:
        return f"{self._client.prefix}://{address}"

    def _read_manifest(self, name: str) -> bytes:
        # Quay answers 404 unless Accept names the exact type.
        url = self._url(self._container.manifest_url(name))
        response = self._client.do_request(url, headers={"Accept": f"{INDEX}, {MANIFEST}"})
        stated = response.headers.get("Docker-Content-Digest", "")
        if stated.startswith("sha256:") and stated != digest_of(response.content):
            raise IntegrityError(f"The manifest {name} from {self.reference} does not match its digest.", "Try again.")
        return response.content

    def write_manifest(self, content: bytes, media_type: str, tag: str) -> None:
        url = self._url(self._container.manifest_url(tag))
        self._client.do_request(url, "PUT", headers={"Content-Type": media_type}, body=lambda: content)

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
        response = self._client.do_request(url, headers=headers, stream=True)
        skip = 0 if response.status_code == HTTPStatus.PARTIAL_CONTENT else start
        for chunk in self._client.chunks(response, _DOWNLOAD_CHUNK):
            if len(chunk) > skip:
                yield chunk[skip:]
            skip = max(0, skip - len(chunk))

    def stream_blob(self, blob: Descriptor, start: int = 0) -> Iterator[bytes]:
        failures = 0
        while start < blob.size:
            before = start
            try:
                for chunk in self._stream_once(blob, start):
                    start += len(chunk)
                    yield chunk
                error = TransientError(f"{self.reference} keeps ending the download of {blob.digest} early.")
            except TransientError as broken:
                error = broken
            if start < blob.size:
                # Only attempts that gain nothing count, so a long download outlasts many cuts.
                failures = 0 if start > before else failures + 1
                pause(failures, error)

    def write_blob(self, blob: Descriptor, file: Path, progress: Progress | None = None) -> None:
        # A broken upload starts again: Quay's account of how much it holds is off by one.
        for attempt in count():
            session = self._client.do_request(self._url(self._container.upload_blob_url()), "POST")
            location = urljoin(session.url, session.headers.get("Location", ""))
            try:
                self._client.do_request(
                    f"{location}{'&' if '?' in location else '?'}digest={blob.digest}",
                    "PUT",
                    headers={"Content-Type": "application/octet-stream"},
                    body=lambda: _Upload(file, blob.size, progress),
                    retry=False,
                )
            except TransientError as error:
                pause(attempt, error)
            else:
                return

    def tags(self) -> list[str]:
        found: set[str] = set()

        def take(page: requests.Response) -> bool:
            listed = json_object(page.content).get("tags")
            new = {tag for tag in listed if isinstance(tag, str)} - found if isinstance(listed, list) else set()
            found.update(new)
            if len(found) > _MAX_TAGS:
                raise InputError(f"{self.reference} has more than {_MAX_TAGS} tags.", "Use a repository of its own.")
            return bool(new)

        with suppress(NotFoundError):
            self._client._do_paginated_request(self._url(self._container.tags_url()), take)  # noqa: SLF001
        return sorted(found)

    def referrers(self, digest: str) -> list[Descriptor]:
        url = self._url(f"{self._container.registry}/v2/{self._container.api_prefix}/referrers/{digest}")
        try:
            return list(decode(self._client.do_request(url).content, Index, "The list of referrers").manifests)
        except TransientError:
            raise
        except (RegistryError, InputError):
            # There is no such API, or, on Quay, no such subject.
            return []
