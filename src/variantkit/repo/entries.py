"""The entries of a release's index: those that this variantkit reads, and those that it only carries. Pure."""

from dataclasses import dataclass
from typing import Any

from variantkit.errors import InputError
from variantkit.model.release.part import Part, SkippedPart
from variantkit.oci.spec import MANIFEST, TITLE_NOTE, Descriptor, Manifest, as_note, decode

PART_NOTE = "io.variantkit.part"
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_ABOUT_THE_BYTES = ("data", "urls")


@dataclass(frozen=True)
class Artifact:
    """A part, and the manifest that holds it."""

    part: Part
    manifest: Descriptor

    def entry(self) -> Descriptor:
        """With no artifactType: skopeo 1.9 would drop it, and so change the index's digest."""
        system, _, architecture = self.part.platform.partition("/")
        # Generic clients take an entry with no platform for their own, and pass over an unknown one.
        names = (system, _GO_ARCHITECTURES[architecture]) if architecture else ("unknown", "unknown")
        return self.manifest.model_copy(
            update={
                "platform": dict(zip(("os", "architecture"), names, strict=True)),
                "annotations": {PART_NOTE: as_note(self.part), TITLE_NOTE: self.part.name},
            }
        )


def _read_part(note: str, what: str) -> Part | SkippedPart:
    try:
        return decode(note, Part, what)
    except InputError as fault:
        try:
            return decode(note, SkippedPart, what)
        except InputError:
            raise fault from None


@dataclass(frozen=True)
class IndexEntry:
    manifest: Descriptor
    part: Part | SkippedPart | None
    """None if the entry is no part at all."""
    fields: dict[str, Any]
    """As written, with the keys that this variantkit does not know."""

    @classmethod
    def read(cls, manifest: Descriptor, fields: dict[str, Any]) -> "IndexEntry":
        note = manifest.note(PART_NOTE)
        return cls(manifest, _read_part(note, "An entry of the index") if note else None, fields)

    @classmethod
    def of(cls, artifact: Artifact) -> "IndexEntry":
        entry = artifact.entry()
        return cls(entry, artifact.part, entry.to_json())

    @classmethod
    def from_manifest(cls, content: bytes) -> "IndexEntry":
        notes = decode(content, Manifest, "A part's manifest").annotations or {}
        part = _read_part(notes.get(PART_NOTE, ""), "A part's manifest")
        entry = Descriptor.of(content, MANIFEST)
        if isinstance(part, Part):
            entry = Artifact(part, entry).entry()
        entry = entry.model_copy(update={"annotations": {PART_NOTE: notes[PART_NOTE], TITLE_NOTE: part.name}})
        return cls(entry, part, entry.to_json())

    def pointing_at(self, other: "IndexEntry") -> "IndexEntry":
        """For another packing of the same part, with the keys that only this entry has."""
        if other.digest == self.digest:
            return self
        own = {key: value for key, value in self.fields.items() if key not in _ABOUT_THE_BYTES}
        notes = (self.manifest.annotations or {}) | (other.manifest.annotations or {})
        fields = other.fields | own | {"digest": other.digest, "size": other.manifest.size, "annotations": notes}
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
        """Parts first, since generic clients take the first entry that matches."""
        if self.part is None:
            return True, "", "", "", ""
        return False, self.part.platform or "", self.part.kind, self.part.name, self.part.key or ""
