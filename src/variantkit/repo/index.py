"""A release: one OCI index that lists all its parts."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from variantkit.errors import InputError
from variantkit.model.base import canonical_json, digest_of
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.oci.repository import Repository
from variantkit.oci.spec import (
    MAX_DOCUMENT_BYTES,
    MAX_ENTRIES,
    TITLE_ANNOTATION,
    Index,
    compact_json,
    decode,
    json_object,
)
from variantkit.repo.artifacts import Artifact, IndexEntry

RELEASE = "application/vnd.variantkit.release.v1"

ENGINE_ANNOTATION = "io.variantkit.engine"
SUBSET_ANNOTATION = "io.variantkit.subset-of"


def is_release_index(content: bytes) -> bool:
    """Whether variantkit wrote this index, even if its format is too new to read."""
    annotations = json_object(content).get("annotations")
    return isinstance(annotations, dict) and ENGINE_ANNOTATION in annotations


def _artifacts(entries: Sequence[IndexEntry]) -> tuple[Artifact, ...]:
    """The parts among the entries. One that uses a skipped part is marked, so that it is never selected."""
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


def _with_unknown_keys(new: dict[str, Any], written: dict[str, Any], understood: dict[str, Any]) -> dict[str, Any]:
    """Adds to `new` the keys of `written` that this variantkit does not know, which are absent from `understood`."""
    merged = dict(new)
    for key, value in written.items():
        if key not in understood:
            merged[key] = value
        elif isinstance(value, dict) and isinstance(new.get(key), dict):
            merged[key] = _with_unknown_keys(new[key], value, understood[key])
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
    """Everything that the index lists, including skipped entries."""

    @classmethod
    def assemble(cls, engine: Engine, artifacts: Iterable[Artifact], subset_of: str | None = None) -> "Release":
        annotations = {ENGINE_ANNOTATION: compact_json(engine), TITLE_ANNOTATION: engine.name}
        empty = cls.decode(Index(artifact_type=RELEASE, manifests=(), annotations=annotations).encode())
        entries = sorted(map(IndexEntry.of, artifacts), key=lambda entry: entry.order)
        return empty.with_entries(entries, subset_of=subset_of)

    @classmethod
    def decode(cls, content: bytes) -> "Release":
        if "layers" in json_object(content):
            raise InputError("That tag holds an image, not a variantkit release.", "Name the repository of its parts.")
        index = decode(content, Index, "The release's index")
        annotations = index.annotations or {}
        if ENGINE_ANNOTATION not in annotations:
            raise InputError("That tag is not a variantkit release.", "Check the repository's name.")
        if len(index.manifests) > MAX_ENTRIES:
            raise InputError(f"The release lists more than {MAX_ENTRIES} parts.", "Check the repository's name.")
        engine = decode(annotations[ENGINE_ANNOTATION], Engine, "The release's index")
        entries = tuple(map(IndexEntry.read, index.manifests, json_object(content)["manifests"]))
        return cls(engine, _artifacts(entries), content, annotations.get(SUBSET_ANNOTATION), entries)

    def with_entries(
        self, entries: Sequence[IndexEntry], *, engine: Engine | None = None, subset_of: str | None = None
    ) -> "Release":
        """The same release with other entries. The rest of the index is kept, including unknown keys."""
        written = json_object(self.content)
        annotations = {key: value for key, value in written["annotations"].items() if key != SUBSET_ANNOTATION}
        if subset_of:
            annotations[SUBSET_ANNOTATION] = subset_of
        if engine and engine != self.engine:
            fields = _with_unknown_keys(
                json_object(compact_json(engine)), json_object(annotations[ENGINE_ANNOTATION]), self.engine.model_dump()
            )
            annotations[ENGINE_ANNOTATION] = canonical_json(fields).decode()
        index = written | {"manifests": [entry.fields for entry in entries], "annotations": annotations}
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
        return self.with_entries([entry for entry in self.entries if entry.digest in digests], subset_of=self.digest)

    @property
    def digest(self) -> str:
        return digest_of(self.content)

    @property
    def whole_digest(self) -> str:
        """The digest of the index as it was published, even if this is a partial mirror's subset of it."""
        return self.subset_of or self.digest

    @property
    def manifest_digests(self) -> set[str]:
        return {entry.digest for entry in self.entries}

    @property
    def keys(self) -> set[str]:
        """The keys of its parts, including skipped ones."""
        return {entry.key for entry in self.entries if entry.key}

    @property
    def parts(self) -> list[Part]:
        return [artifact.part for artifact in self.artifacts]

    def artifacts_of(self, parts: Iterable[Part]) -> list[Artifact]:
        by_key = {artifact.part.key: artifact for artifact in self.artifacts}
        return [by_key[part.key] for part in parts]


def find_release(repository: Repository, tag: str) -> Release | None:
    content = repository.find_manifest(tag)
    return Release.decode(content) if content else None


def find_intact_release(repository: Repository, tag: str) -> Release | None:
    """Like `find_release`, but also None if the manifest is damaged or is another tool's image."""
    content = repository.find_intact_manifest(tag)
    return Release.decode(content) if content and is_release_index(content) else None
