"""OCI documents, and how parts and releases are written in them. Pure."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from variantkit.errors import InputError, IntegrityError
from variantkit.model.base import Digest, Format, Stored, canonical_json, digest_of
from variantkit.model.part import MAX_FILES, Engine, FileRecord, Part

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
EMPTY = "application/vnd.oci.empty.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar+zstd"
PART = "application/vnd.variantkit.part.v1"
PART_CONFIG = "application/vnd.variantkit.part.config.v1+json"
RELEASE = "application/vnd.variantkit.release.v1"

PART_NOTE = "io.variantkit.part"
ENGINE_NOTE = "io.variantkit.engine"
SUBSET_NOTE = "io.variantkit.subset-of"
TAG_NOTE = "org.opencontainers.image.ref.name"
TITLE_NOTE = "org.opencontainers.image.title"

MAX_DOCUMENT_BYTES = 4 << 20
MAX_ENTRIES = 4096
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
StoredT = TypeVar("StoredT", bound=Stored)


class _Document(Stored):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    def encode(self) -> bytes:
        return canonical_json(self.model_dump(mode="json", by_alias=True, exclude_none=True))


class Descriptor(_Document):
    media_type: str
    digest: Digest
    size: int = Field(ge=0)
    artifact_type: str | None = None
    platform: dict[str, Any] | None = None
    annotations: dict[str, str] | None = None

    @classmethod
    def of(cls, content: bytes, media_type: str) -> "Descriptor":
        return cls(media_type=media_type, digest=digest_of(content), size=len(content))

    def note(self, name: str) -> str | None:
        return (self.annotations or {}).get(name)

    def check(self, digest: str, size: int) -> None:
        if (digest, size) != (self.digest, self.size):
            raise IntegrityError(
                f"Expected {self.digest} ({self.size} bytes) but got {digest} ({size} bytes).",
                "Nothing of it was kept. Try again; if it persists, the copy at the source is damaged.",
            )


class Manifest(_Document):
    schema_version: int = 2
    media_type: str = MANIFEST
    artifact_type: str | None = None
    config: Descriptor
    layers: tuple[Descriptor, ...] = Field(max_length=MAX_ENTRIES)
    subject: Descriptor | None = None
    annotations: dict[str, str] | None = None


class Index(_Document):
    schema_version: int = 2
    media_type: str = INDEX
    artifact_type: str | None = None
    manifests: tuple[Descriptor, ...]
    annotations: dict[str, str] | None = None


class PartConfig(Stored):
    format: Format = 1
    part: Part
    files: dict[Digest, tuple[FileRecord, ...]] = Field(description="By layer.")
    provenance: dict[str, Any] = Field(default={}, description="The resolved recipe, options and toolchain versions.")

    @property
    def is_oversized(self) -> bool:
        return sum(map(len, self.files.values())) > MAX_FILES


def decode(content: bytes | str, model: type[StoredT], what: str) -> StoredT:
    if len(content) > MAX_DOCUMENT_BYTES:
        raise too_large(what)
    try:
        return model.model_validate_json(content)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the document"
        raise InputError(
            f"{what} cannot be read: {place}: {fault['msg'].removeprefix('Value error, ')}.",
            "Check that variantkit wrote it, and that this variantkit is no older than the one that did.",
        ) from None


def too_large(what: str) -> InputError:
    return InputError(f"{what} is larger than the limit of 4 MiB.", "Check that it is a variantkit release.")


def as_note(value: Stored) -> str:
    return canonical_json(value.model_dump(mode="json", exclude_none=True)).decode()


def part_tag(key: str) -> str:
    return f"part-{key}"


@dataclass(frozen=True)
class Artifact:
    """A part, and the manifest that holds it."""

    part: Part
    manifest: Descriptor

    @classmethod
    def from_manifest(cls, content: bytes) -> "Artifact":
        notes = decode(content, Manifest, "A part's manifest").annotations or {}
        return cls(decode(notes.get(PART_NOTE, ""), Part, "A part's manifest"), Descriptor.of(content, MANIFEST))

    def entry(self) -> Descriptor:
        """With no artifactType: skopeo 1.9 would drop it, and so change the index's digest."""
        system, architecture = self.part.platform.split("/")
        return self.manifest.model_copy(
            update={
                "platform": {"os": system, "architecture": _GO_ARCHITECTURES[architecture]},
                "annotations": {PART_NOTE: as_note(self.part), TITLE_NOTE: self.part.name},
            }
        )


@dataclass(frozen=True)
class Release:
    engine: Engine
    artifacts: tuple[Artifact, ...]
    content: bytes
    """The index, byte for byte."""
    subset_of: str | None = None
    """In a partial mirror, the digest of the whole release's index."""

    @classmethod
    def assemble(cls, engine: Engine, artifacts: Iterable[Artifact], subset_of: str | None = None) -> "Release":
        ordered = sorted(
            artifacts, key=lambda each: (each.part.platform, each.part.kind, each.part.name, each.part.key)
        )
        notes = {ENGINE_NOTE: as_note(engine), TITLE_NOTE: engine.name} | (
            {SUBSET_NOTE: subset_of} if subset_of else {}
        )
        index = Index(artifact_type=RELEASE, manifests=tuple(each.entry() for each in ordered), annotations=notes)
        return cls(engine, tuple(ordered), index.encode(), subset_of)

    @classmethod
    def decode(cls, content: bytes) -> "Release":
        index = decode(content, Index, "The release's index")
        notes = index.annotations or {}
        if ENGINE_NOTE not in notes:
            raise InputError("That tag is not a variantkit release.", "Check the repository's name.")
        if len(index.manifests) > MAX_ENTRIES:
            raise InputError(f"The release lists more than {MAX_ENTRIES} parts.", "Check the repository's name.")
        artifacts = tuple(
            Artifact(decode(note, Part, "An entry of the index"), entry)
            for entry in index.manifests
            if (note := entry.note(PART_NOTE))
        )
        return cls(
            decode(notes[ENGINE_NOTE], Engine, "The release's index"), artifacts, content, notes.get(SUBSET_NOTE)
        )

    @property
    def digest(self) -> str:
        return digest_of(self.content)

    @property
    def parts(self) -> list[Part]:
        return [artifact.part for artifact in self.artifacts]

    def artifacts_of(self, parts: Iterable[Part]) -> list[Artifact]:
        by_key = {artifact.part.key: artifact for artifact in self.artifacts}
        return [by_key[part.key] for part in parts]
