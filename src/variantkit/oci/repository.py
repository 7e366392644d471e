"""What a layout directory and a registry have in common."""

import hashlib
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path

from variantkit.errors import InputError, IntegrityError, NotFoundError
from variantkit.events import Progress
from variantkit.model.base import digest_of
from variantkit.model.part import release_order
from variantkit.oci.documents import (
    MAX_DOCUMENT_BYTES,
    Artifact,
    Descriptor,
    Manifest,
    PartConfig,
    Release,
    decode,
    part_tag,
    too_large,
)


def checked(chunks: Iterable[bytes], expected: Descriptor) -> Iterator[bytes]:
    """Passes bytes through, and raises if they run long or end with the wrong digest."""
    digest, size = hashlib.sha256(), 0
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
        if size > expected.size:
            break
        yield chunk
    expected.check(f"sha256:{digest.hexdigest()}", size)


class Repository(ABC):
    reference: str

    @abstractmethod
    def _read_manifest(self, name: str) -> bytes:
        """By tag or digest. Raises NotFoundError."""

    @abstractmethod
    def write_manifest(self, content: bytes, media_type: str, tag: str) -> None: ...

    @abstractmethod
    def has_blob(self, blob: Descriptor) -> bool: ...

    @abstractmethod
    def stream_blob(self, blob: Descriptor, start: int = 0) -> Iterator[bytes]:
        """The bytes from `start` on, not yet checked."""

    @abstractmethod
    def write_blob(self, blob: Descriptor, file: Path, progress: Progress | None = None) -> None: ...

    @abstractmethod
    def tags(self) -> list[str]: ...

    def referrers(self, digest: str) -> list[Descriptor]:  # noqa: ARG002
        """What the referrers API lists, where there is one."""
        return []

    def blob_file(self, blob: Descriptor) -> Path | None:  # noqa: ARG002
        """Where the blob lies, if it is on this machine."""
        return None

    def manifest(self, name: str) -> bytes:
        content = self._read_manifest(name)
        if name.startswith("sha256:") and digest_of(content) != name:
            raise IntegrityError(
                f"{self.reference} answered {name} with other bytes.",
                "Try again; if it persists, the copy there is damaged.",
            )
        return content

    def find_manifest(self, name: str) -> bytes | None:
        try:
            return self.manifest(name)
        except NotFoundError:
            return None

    def described_manifest(self, descriptor: Descriptor) -> bytes:
        content = self.manifest(descriptor.digest)
        descriptor.check(digest_of(content), len(content))
        return content

    def small_blob(self, blob: Descriptor) -> bytes:
        if blob.size > MAX_DOCUMENT_BYTES:
            raise too_large(f"The document {blob.digest}")
        return b"".join(checked(self.stream_blob(blob), blob))

    def write_small_blob(self, content: bytes, media_type: str) -> Descriptor:
        blob = Descriptor.of(content, media_type)
        if not self.has_blob(blob):
            with tempfile.NamedTemporaryFile() as file:
                file.write(content)
                file.flush()
                self.write_blob(blob, Path(file.name))
        return blob

    def find_part(self, key: str) -> Artifact | None:
        content = self.find_manifest(part_tag(key))
        artifact = Artifact.from_manifest(content) if content else None
        if artifact and artifact.part.key != key:
            raise IntegrityError(f"The tag {part_tag(key)} in {self.reference} holds another part.", "Delete that tag.")
        return artifact

    def contents(self, artifact: Artifact) -> tuple[Manifest, PartConfig]:
        what = f"The part {artifact.part.name}"
        manifest = decode(self.described_manifest(artifact.manifest), Manifest, what)
        config = decode(self.small_blob(manifest.config), PartConfig, what)
        if config.part != artifact.part or {layer.digest for layer in manifest.layers} != config.files.keys():
            raise IntegrityError(f"{what} is not what the index says it is.", "Tell whoever published it.")
        if config.is_oversized:
            raise InputError(f"{what} lists too many files.", "Tell whoever published it.")
        return manifest, config

    def find_release(self, tag: str) -> Release | None:
        content = self.find_manifest(tag)
        return Release.decode(content) if content else None

    def releases(self, engine: str) -> list[str]:
        """Each `VERSION-REVISION` of the engine, oldest first."""
        pattern = re.compile(rf"{re.escape(engine)}-([0-9][A-Za-z0-9._]*-[0-9]{{1,9}})")
        return sorted((found[1] for tag in self.tags() if (found := pattern.fullmatch(tag))), key=release_order)
