"""All that a repository's tags lead to, other tools' images included."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from variantkit.model.base import digest_of
from variantkit.net.parallel import in_parallel
from variantkit.oci.repository import Repository
from variantkit.oci.spec import INDEX_TYPES, as_written

_WORKERS = 8


def _sizes(descriptors: object) -> dict[str, int]:
    listed = descriptors if isinstance(descriptors, list) else [descriptors]
    described = (each for each in listed if isinstance(each, dict) and isinstance(each.get("digest"), str))
    return {each["digest"]: each["size"] if isinstance(each.get("size"), int) else 0 for each in described}


@dataclass(frozen=True)
class Node:
    """A manifest or an index. It is read loosely, since whatever it refers to must stay, sound or not."""

    content: bytes
    fields: dict[str, Any]

    @property
    def kind(self) -> str:
        return str(self.fields.get("artifactType", ""))

    @property
    def is_index(self) -> bool:
        return "manifests" in self.fields

    def note(self, name: str) -> str | None:
        notes = self.fields.get("annotations")
        return str(notes[name]) if isinstance(notes, dict) and name in notes else None

    @property
    def children(self) -> list[str]:
        return list(_sizes(self.fields.get("manifests")))

    @property
    def child_indexes(self) -> list[str]:
        listed = self.fields.get("manifests")
        entries = listed if isinstance(listed, list) else []
        return list(
            _sizes([each for each in entries if isinstance(each, dict) and each.get("mediaType") in INDEX_TYPES])
        )

    @property
    def blobs(self) -> dict[str, int]:
        return _sizes(self.fields.get("config")) | _sizes(self.fields.get("layers"))

    @property
    def subject(self) -> str | None:
        return next(iter(_sizes(self.fields.get("subject"))), None)


@dataclass
class Inventory:
    tags: dict[str, str] = field(default_factory=dict)
    """The digest under each."""
    nodes: dict[str, Node] = field(default_factory=dict)
    """By digest. A lost manifest is absent."""
    untagged: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, repository: Repository, tags: list[str]) -> "Inventory":
        inventory = cls(untagged=repository.untagged_manifests())
        for tag, content in zip(tags, in_parallel(repository.find_manifest, tags, _WORKERS), strict=True):
            if digest := inventory._add(content) or repository.tagged_digest(tag):
                inventory.tags[tag] = digest
        asked = set(inventory.nodes)
        while unread := sorted(inventory.below([*inventory.nodes, *inventory.untagged]) - asked):
            asked.update(unread)
            for content in in_parallel(repository.find_manifest, unread, _WORKERS):
                inventory._add(content)
        return inventory

    def _add(self, content: bytes | None) -> str | None:
        if content is None:
            return None
        digest = digest_of(content)
        self.nodes[digest] = Node(content, as_written(content))
        return digest

    def below(self, roots: Iterable[str]) -> set[str]:
        """These manifests, and all that they list."""
        found = set(roots)
        pending = list(found)
        while pending:
            node = self.nodes.get(pending.pop())
            new = set(node.children) - found if node else set()
            found |= new
            pending += new
        return found

    def blobs_of(self, digests: Iterable[str]) -> dict[str, int]:
        nodes = (self.nodes[digest] for digest in digests if digest in self.nodes)
        return {blob: size for node in nodes for blob, size in node.blobs.items()}
