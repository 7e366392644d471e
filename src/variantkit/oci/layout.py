"""An OCI image layout directory."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from variantkit.errors import InputError, NotFoundError
from variantkit.events import Progress
from variantkit.files import CHUNK, flush, locked, replacing, write_atomically
from variantkit.oci.documents import MAX_DOCUMENT_BYTES, TAG_NOTE, Descriptor, Index, decode, too_large
from variantkit.oci.repository import Repository

_MARKER = "oci-layout"


class Layout(Repository):
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.reference = f"oci:{self.root}"

    def require_existing(self) -> None:
        if not (self.root / _MARKER).is_file():
            raise InputError(f"{self.root} is not an OCI layout.", "Make one with: variantkit build ENGINE --out DIR")

    def require_writable(self) -> None:
        """Refuses to scatter blobs among someone's other files."""
        if not self.root.exists() or (self.root / _MARKER).exists():
            return
        if not self.root.is_dir() or any(not path.name.startswith(".") for path in self.root.iterdir()):
            raise InputError(f"{self.root} is neither empty nor an OCI layout.", "Name a new directory.")

    def _create(self) -> None:
        if not (self.root / _MARKER).exists():
            write_atomically(self.root / _MARKER, b'{"imageLayoutVersion":"1.0.0"}')

    def _path(self, digest: str) -> Path:
        return self.root / "blobs" / "sha256" / Path(digest.removeprefix("sha256:")).name

    def _read_document(self, path: Path) -> bytes:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise too_large(str(path))
        return path.read_bytes()

    def _entries(self) -> tuple[Descriptor, ...]:
        index = self.root / "index.json"
        return decode(self._read_document(index), Index, str(index)).manifests if index.exists() else ()

    def _read_manifest(self, name: str) -> bytes:
        if tagged := next((entry for entry in self._entries() if entry.note(TAG_NOTE) == name), None):
            return self.described_manifest(tagged)
        if not name.startswith("sha256:") or not self._path(name).is_file():
            raise NotFoundError(f"{self.reference} has no {name}.", "Build or copy it there again.")
        return self._read_document(self._path(name))

    def write_manifest(self, content: bytes, media_type: str, tag: str) -> None:
        entry = Descriptor.of(content, media_type).model_copy(update={"annotations": {TAG_NOTE: tag}})
        self._create()
        with locked(self.root / ".lock"):
            entries = self._entries()
            if entry in entries and self.has_blob(entry):
                return
            write_atomically(self._path(entry.digest), content)
            kept = [each for each in entries if each.note(TAG_NOTE) != tag]
            ordered = sorted([*kept, entry], key=lambda each: each.note(TAG_NOTE) or "")
            write_atomically(self.root / "index.json", Index(manifests=tuple(ordered)).encode())

    def has_blob(self, blob: Descriptor) -> bool:
        path = self._path(blob.digest)
        return path.is_file() and path.stat().st_size == blob.size

    def blob_file(self, blob: Descriptor) -> Path:
        if not self._path(blob.digest).is_file():
            raise NotFoundError(f"{self.reference} lacks the blob {blob.digest}.", "Build or copy it there again.")
        return self._path(blob.digest)

    def stream_blob(self, blob: Descriptor, start: int = 0) -> Iterator[bytes]:
        with self.blob_file(blob).open("rb") as file:
            file.seek(start)
            yield from iter(partial(file.read, CHUNK), b"")

    def write_blob(self, blob: Descriptor, file: Path, progress: Progress | None = None) -> None:
        self._create()
        with replacing(self._path(blob.digest)) as temporary:
            shutil.copyfile(file, temporary)
            flush(temporary)
        if progress:
            progress(blob.size, blob.size)

    def tags(self) -> list[str]:
        return [tag for entry in self._entries() if (tag := entry.note(TAG_NOTE))]
