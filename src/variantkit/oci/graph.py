"""Follows references from indexes to manifests, and from manifests to blobs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from variantkit.errors import InputError, IntegrityError, NotFoundError
from variantkit.model.base import digest_of
from variantkit.net.parallel import in_parallel
from variantkit.oci.repository import Repository
from variantkit.oci.spec import INDEX_TYPES, MAX_ENTRIES, Descriptor, Index, Manifest, decode, json_object

_WORKERS = 8
_MAX_DEPTH = 8


@dataclass
class Graph:
    """A manifest and everything that it refers to. Reading it fails if a manifest is lost or damaged."""

    manifests: dict[str, tuple[bytes, str]] = field(default_factory=dict)
    """The content and media type, by digest. Each comes after those that it lists, which is the order to write them."""
    blobs: dict[str, Descriptor] = field(default_factory=dict)
    """By digest."""

    @classmethod
    def read(cls, repository: Repository, root: Descriptor) -> "Graph":
        graph = cls()
        graph._add(repository, root, depth=0)
        return graph

    def _add(self, repository: Repository, descriptor: Descriptor, depth: int) -> None:
        what = f"The manifest {descriptor.digest}"
        if descriptor.digest in self.manifests:
            return
        if not descriptor.is_manifest:
            self.blobs[descriptor.digest] = descriptor
            return
        if depth > _MAX_DEPTH or len(self.manifests) > MAX_ENTRIES:
            raise InputError(f"{what} is nested too deeply, or among too many others.", "Tell whoever published it.")
        content = repository.described_manifest(descriptor)
        if descriptor.media_type in INDEX_TYPES:
            for child in decode(content, Index, what).manifests:
                self._add(repository, child, depth + 1)
        else:
            manifest = decode(content, Manifest, what)
            self.blobs |= {blob.digest: blob for blob in (manifest.config, *manifest.layers)}
        self.manifests[descriptor.digest] = content, descriptor.media_type


def is_complete(repository: Repository, manifest: Descriptor) -> bool:
    """Whether the repository has the manifest and everything that it refers to."""
    try:
        blobs = Graph.read(repository, manifest).blobs
    except (NotFoundError, IntegrityError):
        return False
    return all(map(repository.has_blob, blobs.values()))


def _sizes(descriptors: object) -> dict[str, int]:
    listed = descriptors if isinstance(descriptors, list) else [descriptors]
    described = (each for each in listed if isinstance(each, dict) and isinstance(each.get("digest"), str))
    return {each["digest"]: each["size"] if isinstance(each.get("size"), int) else 0 for each in described}


@dataclass(frozen=True)
class Node:
    """A manifest or an index. It is read leniently, because even a malformed one keeps its blobs in use."""

    content: bytes

    @cached_property
    def fields(self) -> dict[str, Any]:
        return json_object(self.content)

    @property
    def artifact_type(self) -> str:
        return str(self.fields.get("artifactType", ""))

    @property
    def is_index(self) -> bool:
        return "manifests" in self.fields

    def annotation(self, name: str) -> str | None:
        annotations = self.fields.get("annotations")
        return str(annotations[name]) if isinstance(annotations, dict) and name in annotations else None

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
    """Everything that a repository's tags lead to, including other tools' images."""

    tags: dict[str, str] = field(default_factory=dict)
    """The digest under each tag."""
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
        self.nodes[digest] = Node(content)
        return digest

    def below(self, roots: Iterable[str]) -> set[str]:
        """The digests of these manifests, and of all that they list directly or indirectly."""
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
