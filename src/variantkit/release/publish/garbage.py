"""What in a repository no kept release uses."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from variantkit.oci.inventory import Inventory, Node
from variantkit.repo.documents import PART, SUBSET_NOTE, Release, is_release_index
from variantkit.repo.leases import CLAIM, MARK_TAG, Claim, is_in_force
from variantkit.repo.tags import NOTICE_TAG, PART_TAG, part_tag, short_digest

_ENTRY_TAG = re.compile(r"entry-[0-9a-f]{32}")
_SIGNATURE_TAG = re.compile(r"signature-[0-9a-f]{32}")
_RELEASE_TAG = re.compile(r"(?:release|original|sbom|subset)-(?P<release>[0-9a-f]{32})(?:-[0-9a-f]{32})?")
_REFERRERS_TAG = re.compile(r"sha256-(?P<release>[0-9a-f]{32})[0-9a-f]{32}")


@dataclass(frozen=True)
class Garbage:
    """Only variantkit's own tags can be garbage, and only if no other tag leads to what they hold."""

    inventory: Inventory
    dropped: Collection[str]
    """The version tags that need not be kept."""

    @cached_property
    def _tagged(self) -> dict[str, Node]:
        nodes = self.inventory.nodes
        return {tag: nodes[digest] for tag, digest in self.inventory.tags.items() if digest in nodes}

    def _release_under(self, tag: str) -> Release | None:
        node = self._tagged.get(tag)
        return Release.decode(node.content) if node and is_release_index(node.content) else None

    @cached_property
    def open_claims(self) -> dict[str, Claim]:
        """By tag, those of publishes that have neither ended nor lapsed."""
        claims = {tag: Claim.decode(node.content) for tag, node in self._tagged.items() if is_in_force(tag, "claim")}
        return {tag: claim for tag, claim in claims.items() if not claim.is_met_by(self._release_under(claim.release))}

    @cached_property
    def _claimed_tags(self) -> set[str]:
        claims = self.open_claims.values()
        parts = (part_tag(key) for claim in claims for key in claim.keys)
        return {*self.open_claims, *(claim.release for claim in claims), *parts}

    @cached_property
    def _attachments(self) -> dict[str, str]:
        """The tags that live as long as a release does, each with its version tag or its index's short digest."""
        owners = {}
        for tag, node in self._tagged.items():
            # A yank stays for good: a home that has seen the release needs it in order to go back.
            if (notice := NOTICE_TAG.fullmatch(tag)) and notice["state"] != "yanked":
                owners[tag] = f"{notice['engine']}-{notice['release']}"
            elif named := _RELEASE_TAG.fullmatch(tag):
                owners[tag] = named["release"]
            elif node.subject and (_SIGNATURE_TAG.fullmatch(tag) or _ENTRY_TAG.fullmatch(tag)):
                owners[tag] = short_digest(node.subject)
        own_releases = set(owners.values())
        lists = filter(None, map(_REFERRERS_TAG.fullmatch, self._tagged))
        return owners | {each[0]: each["release"] for each in lists if each["release"] in own_releases}

    def _is_needless(self, tag: str) -> bool:
        """Unless another tag leads to what it holds."""
        node = self._tagged.get(tag)
        if node is None or tag in self._claimed_tags:
            return False
        if MARK_TAG.fullmatch(tag):
            return node.kind == CLAIM and not is_in_force(tag, "pruning") and not is_in_force(tag, "changing")
        if PART_TAG.fullmatch(tag):
            return node.kind == PART
        if _ENTRY_TAG.fullmatch(tag):
            return not self.open_claims  # a claim cannot name an entry that has no key
        return tag in self.dropped and is_release_index(node.content)

    def _owners_among(self, digests: set[str]) -> set[str]:
        """The names by which attachments may know these manifests, and the releases in flight."""
        inventory, claims = self.inventory, self.open_claims.values()
        wholes = (inventory.nodes[digest].note(SUBSET_NOTE) for digest in digests & inventory.nodes.keys())
        indexes = filter(None, (*digests, *wholes, *(claim.digest for claim in claims)))
        tags = (tag for tag, digest in inventory.tags.items() if digest in digests)
        return {*map(short_digest, indexes), *tags, *self._claimed_tags}

    @cached_property
    def _kept(self) -> set[str]:
        inventory = self.inventory
        roots = [tag for tag in inventory.tags if tag not in self._attachments and not self._is_needless(tag)]
        used = inventory.below([*(inventory.tags[tag] for tag in roots), *inventory.untagged])
        owners = self._owners_among(used)
        attached = (inventory.tags[tag] for tag, owner in self._attachments.items() if owner in owners)
        return used | inventory.below(attached)

    @cached_property
    def tags(self) -> dict[str, Node]:
        return {tag: node for tag, node in self._tagged.items() if self.inventory.tags[tag] not in self._kept}

    @cached_property
    def blobs(self) -> dict[str, int]:
        """With their sizes."""
        used = self.inventory.blobs_of(self._kept)
        return {blob: size for node in self.tags.values() for blob, size in node.blobs.items() if blob not in used}
