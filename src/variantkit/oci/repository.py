"""What a layout directory and a registry have in common."""

import hashlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from variantkit.errors import InputError, IntegrityError, NotFoundError, RegistryError
from variantkit.model.base import digest_of
from variantkit.model.release.part import Part
from variantkit.oci.credentials import Credentials
from variantkit.oci.spec import MAX_DOCUMENT_BYTES, Descriptor, Manifest, decode, too_large
from variantkit.repo.documents import MAX_CONFIG_BYTES, PartConfig, Release
from variantkit.repo.entries import Artifact, IndexEntry
from variantkit.repo.tags import part_tag, releases_by_engine
from variantkit.reporter import Progress
from variantkit.system.stopping import sleep

_ROUNDS = 20
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 5


def until_caught_up() -> Iterator[None]:
    """Rounds that take a minute in all, since a registry's replica may show an old value for a while."""
    for number in range(_ROUNDS):
        sleep(min(_LONGEST_WAIT, _FIRST_WAIT * max(0, number - 1) ** 2))
        yield


def partial_list(repository: "Repository", sign: str) -> RegistryError:
    return RegistryError(
        f"The list of tags from {repository.reference} is incomplete: {sign}.",
        "Run this again. If it persists, check any proxy, or tell the registry's operator.",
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
    """Whether writers can lock it, and nothing in it expires."""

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
        """The bytes from `start` on, not yet checked."""

    @abstractmethod
    def write_blob(self, blob: Descriptor, file: Path, progress: Progress | None = None) -> None: ...

    @abstractmethod
    def tags(self) -> list[str]: ...

    @abstractmethod
    def delete_manifests(self, digests: Sequence[str]) -> None:
        """With every tag on them. Those that are not there are no fault."""

    def tags_after(self, written: str) -> list[str]:  # noqa: ARG002
        """From a replica that has this command's tag `written`, and so every tag that was written before it."""
        return self.tags()

    def first_unlisted(self, names: Iterable[str], tags: Container[str]) -> str | None:
        """A list can be wrong with no sign of it, so the tags that a decision rests on are also asked for by name."""
        return next((name for name in sorted(set(names)) if name not in tags and self.tagged_digest(name)), None)

    def referrers(self, digest: str) -> list[Descriptor]:  # noqa: ARG002
        """What the referrers API lists, where there is one."""
        return []

    def blob_file(self, blob: Descriptor) -> Path | None:  # noqa: ARG002
        """Where the blob lies, if it is on this machine."""
        return None

    def expect_to_write(self) -> None:  # noqa: B027
        """Called before the first request of a command that will write."""

    def changing_releases(self) -> AbstractContextManager[None]:
        """Keeps other writers of releases out, where that is possible."""
        return nullcontext()

    def deleting_parts(self) -> AbstractContextManager[None]:
        """Keeps builds and all writers of releases out, where that is possible."""
        return nullcontext()

    def remove_leftovers(self) -> None:  # noqa: B027 - a registry clears up by itself
        """Deletes what killed commands left, unless another is writing."""

    def delete_blobs(self, digests: Iterable[str]) -> None:  # noqa: B027 - a registry collects unused ones by itself
        """No manifest may use them any more."""

    def untagged_manifests(self) -> list[str]:
        """The digests of those that it keeps without a tag, as far as it can tell."""
        return []

    def tagged_digest(self, tag: str) -> str | None:
        """A layout knows it even when the manifest is lost or damaged."""
        content = self.find_manifest(tag)
        return digest_of(content) if content else None

    def write_manifests(self, manifests: Sequence[TaggedManifest]) -> None:
        for each in manifests:
            self.write_manifest(each.content, each.media_type, each.tag)

    def ensure_manifest(self, content: bytes, media_type: str, tag: str) -> None:
        if self.find_sound_manifest(tag) != content:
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

    def find_sound_manifest(self, name: str) -> bytes | None:
        """For a writer, to whom a damaged manifest is one to write again."""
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
        return b"".join(checked(self.stream_blob(blob), blob))

    def write_small_blob(self, content: bytes, media_type: str, limit: int = MAX_DOCUMENT_BYTES) -> Descriptor:
        blob = Descriptor.of(content, media_type)
        if blob.size > limit:
            raise too_large(f"The document {blob.digest}", limit)
        if not self.has_blob(blob):
            with tempfile.NamedTemporaryFile() as file:
                file.write(content)
                file.flush()
                self.write_blob(blob, Path(file.name))
        return blob

    def find_entry(self, key: str) -> IndexEntry | None:
        """The part with this key, as an index would list it."""
        content = self.find_manifest(part_tag(key))
        entry = IndexEntry.from_manifest(content) if content else None
        if entry and entry.key != key:
            raise IntegrityError(f"The tag {part_tag(key)} in {self.reference} holds another part.", "Delete that tag.")
        return entry

    def find_part(self, key: str) -> Artifact | None:
        entry = self.find_entry(key)
        if entry is None or not isinstance(entry.part, Part):
            return None
        return Artifact(entry.part, entry.manifest.model_copy(update={"platform": None, "annotations": None}))

    def contents(self, artifact: Artifact) -> tuple[Manifest, PartConfig]:
        what = f"The part {artifact.part.name}"
        manifest = decode(self.described_manifest(artifact.manifest), Manifest, what)
        config = decode(self.small_blob(manifest.config, MAX_CONFIG_BYTES), PartConfig, what, MAX_CONFIG_BYTES)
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
        own = (tag for tag in self.tags() if tag.startswith(f"{engine}-"))
        return releases_by_engine(own).get(engine, [])
