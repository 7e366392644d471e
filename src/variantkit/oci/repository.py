"""What a layout directory and a registry have in common."""

import hashlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from variantkit.errors import IntegrityError, NotFoundError, RegistryError
from variantkit.model.base import digest_of
from variantkit.oci.credentials import Credentials
from variantkit.oci.spec import MANIFEST, MAX_DOCUMENT_BYTES, Descriptor, too_large
from variantkit.reporter import Progress
from variantkit.system.stopping import sleep

_ROUNDS = 20
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 5


def until_caught_up() -> Iterator[None]:
    """Retry rounds that last a minute in all. A registry's replica may show an old value for a while."""
    for number in range(_ROUNDS):
        sleep(min(_LONGEST_WAIT, _FIRST_WAIT * max(0, number - 1) ** 2))
        yield


def until_written(repository: "Repository", tag: str) -> Iterator[None]:
    """Rounds in which the caller reads the tag and corrects it. The caller leaves once a read finds it right.

    Registries have no compare-and-swap, so this is how concurrent writers converge.
    """
    yield from until_caught_up()
    raise RegistryError(
        f"The tag {tag} in {repository.reference} does not keep what is written to it.",
        "Run this again when no one else is writing there, and check that the registry lets that tag change.",
    )


def incomplete_tag_list(repository: "Repository", evidence: str) -> RegistryError:
    return RegistryError(
        f"The list of tags from {repository.reference} is incomplete: {evidence}.",
        "Run this again. If it persists, check any proxy, or tell the registry's operator.",
    )


def verified(chunks: Iterable[bytes], expected: Descriptor) -> Iterator[bytes]:
    """Passes bytes through, and raises if there are too many or their digest is wrong."""
    digest, size = hashlib.sha256(), 0
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
        if size > expected.size:
            break
        yield chunk
    expected.check(f"sha256:{digest.hexdigest()}", size)


@dataclass(frozen=True)
class TaggedManifest:
    content: bytes
    media_type: str
    tag: str

    @property
    def descriptor(self) -> Descriptor:
        return Descriptor.of(self.content, self.media_type)


class Repository(ABC):
    reference: str
    is_local = False
    """Whether it is a directory. Writers can lock a directory, and nothing in it expires."""

    @property
    def accepted_login(self) -> Credentials | None:
        """The login from the command or its environment, if this repository has asked for it."""
        return None

    @abstractmethod
    def _read_manifest(self, name: str) -> bytes:
        """By tag or digest. Raises NotFoundError."""

    @abstractmethod
    def write_manifest(self, content: bytes, media_type: str, tag: str) -> None: ...

    @abstractmethod
    def has_blob(self, blob: Descriptor) -> bool: ...

    @abstractmethod
    def stream_blob(self, blob: Descriptor, start: int = 0) -> Iterator[bytes]:
        """The bytes from `start` on, not yet checked against the digest."""

    @abstractmethod
    def write_blob(self, blob: Descriptor, file: Path, progress: Progress | None = None) -> None: ...

    @abstractmethod
    def tags(self) -> list[str]: ...

    @abstractmethod
    def delete_manifests(self, digests: Sequence[str]) -> None:
        """Deletes them along with their tags. A manifest that is already gone is not an error."""

    def tags_after(self, written: str) -> list[str]:  # noqa: ARG002
        """The tags, from a replica that shows the tag `written`, and so also every tag that was written earlier."""
        return self.tags()

    def first_unlisted(self, names: Iterable[str], tags: Container[str]) -> str | None:
        """The first of `names` that exists although `tags` lacks it. A registry's list can be silently incomplete."""
        return next((name for name in sorted(set(names)) if name not in tags and self.tagged_digest(name)), None)

    def referrers(self, digest: str) -> list[Descriptor]:  # noqa: ARG002
        """What the referrers API lists. It is empty if there is no such API."""
        return []

    def blob_file(self, blob: Descriptor) -> Path | None:  # noqa: ARG002
        """The blob's path, if it is on this machine."""
        return None

    def expect_to_write(self) -> None:  # noqa: B027
        """Called before the first request of a command that will write."""

    def locking_tags(self) -> AbstractContextManager[None]:
        """Makes other commands that move tags wait. Only a directory can do that."""
        return nullcontext()

    def collecting_garbage(self) -> AbstractContextManager[None]:
        """Makes commands that add blobs or move tags wait. Only a directory can do that."""
        return nullcontext()

    def remove_leftovers(self) -> None:  # noqa: B027 - a registry clears up by itself
        """Deletes the temporary files of killed commands, unless another command is writing."""

    def delete_blobs(self, digests: Iterable[str]) -> None:  # noqa: B027 - a registry collects unused ones by itself
        """The caller must make sure that no manifest uses them."""

    def untagged_manifests(self) -> list[str]:
        """The digests of manifests that have no tag. A registry cannot list them."""
        return []

    def tagged_digest(self, tag: str) -> str | None:
        """The digest under a tag. A layout knows it even when the manifest is lost or damaged."""
        content = self.find_manifest(tag)
        return digest_of(content) if content else None

    def write_manifests(self, manifests: Sequence[TaggedManifest]) -> None:
        for each in manifests:
            self.write_manifest(each.content, each.media_type, each.tag)

    def write_listed_manifest(self, content: bytes) -> None:
        """An image's manifest that has no tag, since an index will list it. To a layout it is a blob like any other."""
        self.write_small_blob(content, MANIFEST)

    def ensure_manifest(self, content: bytes, media_type: str, tag: str) -> None:
        if self.find_intact_manifest(tag) != content:
            self.write_manifest(content, media_type, tag)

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

    def find_intact_manifest(self, name: str) -> bytes | None:
        """Like `find_manifest`, but a damaged manifest counts as missing, so that a writer replaces it."""
        try:
            return self.find_manifest(name)
        except IntegrityError:
            return None

    def described_manifest(self, descriptor: Descriptor) -> bytes:
        content = self.manifest(descriptor.digest)
        descriptor.check(digest_of(content), len(content))
        return content

    def small_blob(self, blob: Descriptor, limit: int = MAX_DOCUMENT_BYTES) -> bytes:
        if blob.size > limit:
            raise too_large(f"The document {blob.digest}", limit)
        return b"".join(verified(self.stream_blob(blob), blob))

    def write_small_blob(self, content: bytes, media_type: str, limit: int = MAX_DOCUMENT_BYTES) -> Descriptor:
        blob = Descriptor.of(content, media_type)
        if blob.size > limit:
            raise too_large(f"The document {blob.digest}", limit)
        if not self.has_blob(blob):
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                Path(scratch, "blob").write_bytes(content)
                self.write_blob(blob, Path(scratch, "blob"))
        return blob
