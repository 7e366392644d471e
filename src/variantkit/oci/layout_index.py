"""A layout's index.json, which other tools write too. Pure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from variantkit.errors import InputError
from variantkit.model.base import canonical_json
from variantkit.oci.spec import MAX_TAGS, TAG_ANNOTATION, Descriptor, Index, json_object, too_many_tags, unreadable

MAX_INDEX_BYTES = 512 << 20
"""Enough for MAX_TAGS tags of the greatest length."""


def _tag_of(entry: dict[str, Any]) -> str:
    annotations = entry.get("annotations")
    tag = annotations.get(TAG_ANNOTATION) if isinstance(annotations, dict) else None
    return tag if isinstance(tag, str) else ""


@dataclass(frozen=True)
class LayoutIndex:
    path: str
    fields: dict[str, Any]
    """The JSON as it was read. An entry is validated only when it is looked up, because it may be another tool's."""

    def __post_init__(self) -> None:
        if len(self.fields["manifests"]) > MAX_TAGS:
            raise too_many_tags(self.path)

    @classmethod
    def empty(cls, path: str) -> "LayoutIndex":
        return cls(path, Index(manifests=()).to_json())

    @classmethod
    def decode(cls, path: str, content: bytes) -> "LayoutIndex":
        fields = json_object(content)
        entries = fields.get("manifests", "absent")
        if entries is None:  # as Go writes an empty list
            return cls(path, fields | {"manifests": []})
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            message = f"{path} cannot be read: it is not an OCI index."
            raise InputError(message, "Restore that file, or use a new directory.")
        return cls(path, fields)

    def encode(self) -> bytes:
        content = canonical_json(self.fields)
        if len(content) > MAX_INDEX_BYTES:
            raise InputError(f"{self.path} would grow beyond {MAX_INDEX_BYTES >> 20} MiB.", "Use a new directory.")
        return content

    @cached_property
    def _positions(self) -> dict[str, int]:
        """Each tag's position among the entries. If two entries have the same tag, the first counts."""
        positions: dict[str, int] = {}
        for position, entry in enumerate(self.fields["manifests"]):
            positions.setdefault(_tag_of(entry), position)
        positions.pop("", None)
        return positions

    @property
    def tags(self) -> list[str]:
        return list(self._positions)

    def find(self, tag: str) -> Descriptor | None:
        if tag not in self._positions:
            return None
        try:
            return Descriptor.model_validate(self.fields["manifests"][self._positions[tag]])
        except ValidationError as error:
            raise unreadable(f"The entry {tag} in {self.path}", error) from None

    @property
    def untagged(self) -> list[str]:
        """The digests of entries that no tag leads to."""
        tagged = set(self._positions.values())
        entries = self.fields["manifests"]
        return [str(entry.get("digest")) for position, entry in enumerate(entries) if position not in tagged]

    def without(self, digests: Collection[str]) -> "LayoutIndex":
        entries = [entry for entry in self.fields["manifests"] if str(entry.get("digest")) not in digests]
        return LayoutIndex(self.path, self.fields | {"manifests": entries})

    def with_tags(self, manifests: Mapping[str, Descriptor]) -> "LayoutIndex":
        """An index with each tag on its manifest. Returns `self` if nothing would change."""
        entries = list(self.fields["manifests"])
        for tag, manifest in manifests.items():
            entry = manifest.to_json()
            position = self._positions.get(tag)
            if position is None:
                entries.append(entry | {"annotations": {TAG_ANNOTATION: tag}})
            elif any(entries[position].get(key) != value for key, value in entry.items()):
                entries[position] = entry | {"annotations": {TAG_ANNOTATION: tag}}
        if entries == self.fields["manifests"]:
            return self
        return LayoutIndex(self.path, self.fields | {"manifests": sorted(entries, key=_tag_of)})
