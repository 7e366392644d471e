"""How a part's config and a release's index are written. Pure."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from variantkit.errors import InputError
from variantkit.model.base import Digest, Format, Stored, canonical_json, digest_of
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import MAX_FILES, FileRecord, Part
from variantkit.oci.spec import (
    INDEX,
    MANIFEST,
    MAX_DOCUMENT_BYTES,
    MAX_ENTRIES,
    TITLE_NOTE,
    Descriptor,
    Index,
    Manifest,
    as_note,
    as_written,
    decode,
)
from variantkit.repo.entries import Artifact, IndexEntry

__all__ = ["INDEX", "MANIFEST", "Artifact", "Descriptor", "Manifest", "PartConfig", "Release", "decode"]

PART = "application/vnd.variantkit.part.v1"
PART_CONFIG = "application/vnd.variantkit.part.config.v1+json"
RELEASE = "application/vnd.variantkit.release.v1"

ENGINE_NOTE = "io.variantkit.engine"
SUBSET_NOTE = "io.variantkit.subset-of"

MAX_CONFIG_BYTES = 64 << 20
"""Room for MAX_FILES files with paths of 500 characters."""


class PartConfig(Stored):
    format: Format = 1
    part: Part
    files: dict[Digest, tuple[FileRecord, ...]] = Field(description="By layer.")
    provenance: dict[str, Any] = Field(default={}, description="The resolved recipe, options and toolchain versions.")

    @property
    def is_oversized(self) -> bool:
        return sum(map(len, self.files.values())) > MAX_FILES


def is_release_index(content: bytes) -> bool:
    """Whether any variantkit wrote it, even one whose format this one cannot read."""
    notes = as_written(content).get("annotations")
    return isinstance(notes, dict) and ENGINE_NOTE in notes


def _artifacts(entries: Sequence[IndexEntry]) -> tuple[Artifact, ...]:
    """A part that uses a skipped one cannot be judged either."""
    skipped = {entry.key: entry.name for entry in entries if entry.is_skipped}
    artifacts = []
    for entry in entries:
        part = entry.part
        if not isinstance(part, Part):
            continue
        if unjudged := [f"the part {skipped[key]}" for key in part.uses if key in skipped]:
            part = part.model_copy(update={"requires": part.requires.also_unjudged(unjudged)})
        artifacts.append(Artifact(part, entry.manifest))
    return tuple(artifacts)


def _with_later_keys(new: dict[str, Any], written: dict[str, Any], understood: dict[str, Any]) -> dict[str, Any]:
    """`new`, and the keys of `written` that were lost when it was read as `understood`."""
    merged = dict(new)
    for key, value in written.items():
        if key not in understood:
            merged[key] = value
        elif isinstance(value, dict) and isinstance(new.get(key), dict):
            merged[key] = _with_later_keys(new[key], value, understood[key])
    return merged


@dataclass(frozen=True)
class Release:
    engine: Engine
    artifacts: tuple[Artifact, ...]
    """The parts that this variantkit can read."""
    content: bytes
    """The index, byte for byte."""
    subset_of: str | None = None
    """In a partial mirror, the digest of the whole release's index."""
    entries: tuple[IndexEntry, ...] = ()
    """All that the index lists, skipped entries too."""

    @classmethod
    def assemble(cls, engine: Engine, artifacts: Iterable[Artifact], subset_of: str | None = None) -> "Release":
        notes = {ENGINE_NOTE: as_note(engine), TITLE_NOTE: engine.name}
        empty = cls.decode(Index(artifact_type=RELEASE, manifests=(), annotations=notes).encode())
        entries = sorted(map(IndexEntry.of, artifacts), key=lambda entry: entry.order)
        return empty.listing(entries, subset_of=subset_of)

    @classmethod
    def decode(cls, content: bytes) -> "Release":
        if "layers" in as_written(content):
            raise InputError("That tag holds an image, not a variantkit release.", "Name the repository of its parts.")
        index = decode(content, Index, "The release's index")
        notes = index.annotations or {}
        if ENGINE_NOTE not in notes:
            raise InputError("That tag is not a variantkit release.", "Check the repository's name.")
        if len(index.manifests) > MAX_ENTRIES:
            raise InputError(f"The release lists more than {MAX_ENTRIES} parts.", "Check the repository's name.")
        engine = decode(notes[ENGINE_NOTE], Engine, "The release's index")
        entries = tuple(map(IndexEntry.read, index.manifests, as_written(content)["manifests"]))
        return cls(engine, _artifacts(entries), content, notes.get(SUBSET_NOTE), entries)

    def listing(
        self, entries: Sequence[IndexEntry], *, engine: Engine | None = None, subset_of: str | None = None
    ) -> "Release":
        """The same release with other entries. Whatever else its index holds stays, known or not."""
        written = as_written(self.content)
        notes = {key: value for key, value in written["annotations"].items() if key != SUBSET_NOTE}
        if subset_of:
            notes[SUBSET_NOTE] = subset_of
        if engine and engine != self.engine:
            fields = _with_later_keys(
                as_written(as_note(engine)), as_written(notes[ENGINE_NOTE]), self.engine.model_dump()
            )
            notes[ENGINE_NOTE] = canonical_json(fields).decode()
        index = written | {"manifests": [entry.fields for entry in entries], "annotations": notes}
        if index == written:
            return self
        content = canonical_json(index)
        if len(entries) > MAX_ENTRIES or len(content) > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{self.engine.tag} would list {len(entries)} parts in {len(content)} bytes, "
                f"and an index may have {MAX_ENTRIES} parts and {MAX_DOCUMENT_BYTES >> 20} MiB.",
                "Put fewer parts in one release.",
            )
        return Release.decode(content)

    def subset(self, digests: Container[str]) -> "Release":
        """The index of a partial mirror that holds these manifests."""
        return self.listing([entry for entry in self.entries if entry.digest in digests], subset_of=self.digest)

    @property
    def digest(self) -> str:
        return digest_of(self.content)

    @property
    def manifest_digests(self) -> set[str]:
        return {entry.digest for entry in self.entries}

    @property
    def keys(self) -> set[str]:
        """Of its parts, skipped ones too."""
        return {entry.key for entry in self.entries if entry.key}

    @property
    def parts(self) -> list[Part]:
        return [artifact.part for artifact in self.artifacts]

    def artifacts_of(self, parts: Iterable[Part]) -> list[Artifact]:
        by_key = {artifact.part.key: artifact for artifact in self.artifacts}
        return [by_key[part.key] for part in parts]
