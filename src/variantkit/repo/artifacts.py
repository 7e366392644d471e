"""A part as an OCI artifact: its config, its entry in a release's index, and how it is read back."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from variantkit.errors import InputError, IntegrityError
from variantkit.model.base import Digest, Format, Stored
from variantkit.model.release.part import MAX_FILES, FileRecord, Part, SkippedPart
from variantkit.model.release.tags import part_tag
from variantkit.oci.graph import is_complete
from variantkit.oci.repository import Repository
from variantkit.oci.spec import MANIFEST, TITLE_ANNOTATION, Descriptor, Manifest, compact_json, decode, oci_platform

PART = "application/vnd.variantkit.part.v1"
PART_CONFIG = "application/vnd.variantkit.part.config.v1+json"
PART_ANNOTATION = "io.variantkit.part"
MAX_CONFIG_BYTES = 64 << 20
"""Enough for MAX_FILES files with paths of 500 characters."""
_CONTENT_KEYS = ("data", "urls")


class PartConfig(Stored):
    format: Format = 1
    part: Part
    files: dict[Digest, tuple[FileRecord, ...]] = Field(description="By layer.")
    provenance: dict[str, Any] = Field(default={}, description="The resolved recipe, options and toolchain versions.")


@dataclass(frozen=True)
class Artifact:
    """A part, and the manifest that holds it."""

    part: Part
    manifest: Descriptor

    def entry(self) -> Descriptor:
        """Its entry in an index. That has no artifactType, because skopeo 1.9 would drop it and change the digest."""
        system, _, architecture = oci_platform(self.part.platform).partition("/")
        # Other clients would pick an entry that has no platform. They ignore one whose platform is unknown.
        names = (system, architecture) if architecture else ("unknown", "unknown")
        return self.manifest.model_copy(
            update={
                "platform": dict(zip(("os", "architecture"), names, strict=True)),
                "annotations": {PART_ANNOTATION: compact_json(self.part), TITLE_ANNOTATION: self.part.name},
            }
        )


def _decode_part(annotation: str, what: str) -> Part | SkippedPart:
    try:
        return decode(annotation, Part, what)
    except InputError as fault:
        try:
            return decode(annotation, SkippedPart, what)
        except InputError:
            raise fault from None


@dataclass(frozen=True)
class IndexEntry:
    manifest: Descriptor
    part: Part | SkippedPart | None
    """None if the entry is no part at all."""
    fields: dict[str, Any]
    """The entry's JSON, including the keys that this variantkit does not know."""

    @classmethod
    def read(cls, manifest: Descriptor, fields: dict[str, Any]) -> "IndexEntry":
        annotation = manifest.annotation(PART_ANNOTATION)
        return cls(manifest, _decode_part(annotation, "An entry of the index") if annotation else None, fields)

    @classmethod
    def of(cls, artifact: Artifact) -> "IndexEntry":
        entry = artifact.entry()
        return cls(entry, artifact.part, entry.to_json())

    @classmethod
    def from_manifest(cls, content: bytes) -> "IndexEntry":
        annotations = decode(content, Manifest, "A part's manifest").annotations or {}
        part = _decode_part(annotations.get(PART_ANNOTATION, ""), "A part's manifest")
        entry = Descriptor.of(content, MANIFEST)
        if isinstance(part, Part):
            entry = Artifact(part, entry).entry()
        entry = entry.model_copy(
            update={"annotations": {PART_ANNOTATION: annotations[PART_ANNOTATION], TITLE_ANNOTATION: part.name}}
        )
        return cls(entry, part, entry.to_json())

    def pointing_at(self, other: "IndexEntry") -> "IndexEntry":
        """The entry for another build of the same part. Keys that only this entry has are kept."""
        if other.digest == self.digest:
            return self
        own = {key: value for key, value in self.fields.items() if key not in _CONTENT_KEYS}
        annotations = (self.manifest.annotations or {}) | (other.manifest.annotations or {})
        fields = other.fields | own | {"digest": other.digest, "size": other.manifest.size, "annotations": annotations}
        return IndexEntry(other.manifest, other.part, fields)

    @property
    def digest(self) -> str:
        return self.manifest.digest

    @property
    def key(self) -> str | None:
        return self.part.key if self.part else None

    @property
    def uses(self) -> tuple[str, ...]:
        return self.part.uses if self.part else ()

    @property
    def is_skipped(self) -> bool:
        return not isinstance(self.part, Part)

    @property
    def name(self) -> str:
        return self.part.name if self.part else self.digest[:19]

    @property
    def label(self) -> str:
        return self.part.label if self.part else self.name

    @property
    def order(self) -> tuple[bool, str, str, str, str]:
        """Parts come first, because other clients take the first entry that matches."""
        if self.part is None:
            return True, "", "", "", ""
        return False, self.part.platform or "", self.part.kind, self.part.name, self.part.key or ""


def find_entry(repository: Repository, key: str) -> IndexEntry | None:
    """The part with this key, as an index would list it."""
    content = repository.find_manifest(part_tag(key))
    entry = IndexEntry.from_manifest(content) if content else None
    if entry and entry.key != key:
        message = f"The tag {part_tag(key)} in {repository.reference} holds another part."
        raise IntegrityError(message, "Delete that tag.")
    return entry


def find_part(repository: Repository, key: str) -> Artifact | None:
    """None if the part is absent, or if any of its manifest or blobs is lost or damaged."""
    entry = find_entry(repository, key) if repository.find_intact_manifest(part_tag(key)) else None
    if entry is None or not isinstance(entry.part, Part) or not is_complete(repository, entry.manifest):
        return None
    return Artifact(entry.part, entry.manifest.model_copy(update={"platform": None, "annotations": None}))


def read_part(repository: Repository, artifact: Artifact) -> tuple[Manifest, PartConfig]:
    """Reads a part's manifest and config, and checks that they agree with its entry in the index."""
    what = f"The part {artifact.part.name}"
    manifest = decode(repository.described_manifest(artifact.manifest), Manifest, what)
    config = decode(repository.small_blob(manifest.config, MAX_CONFIG_BYTES), PartConfig, what, MAX_CONFIG_BYTES)
    if config.part != artifact.part or {layer.digest for layer in manifest.layers} != config.files.keys():
        raise IntegrityError(f"{what} is not what the index says it is.", "Tell whoever published it.")
    if sum(map(len, config.files.values())) > MAX_FILES:
        raise InputError(f"{what} lists too many files.", "Tell whoever published it.")
    return manifest, config
