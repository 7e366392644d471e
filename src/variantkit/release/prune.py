"""`variantkit prune`: deletes what no kept release uses."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from variantkit.errors import IntegrityError, RegistryError, VariantkitError
from variantkit.model.base import digest_of
from variantkit.model.release.tags import PART_TAG, STATUS_TAG, moving_tags, part_tag, releases_by_engine, short_digest
from variantkit.model.release.versions import STABLE, is_older_release
from variantkit.oci.graph import Inventory, Node
from variantkit.oci.repository import Repository, incomplete_tag_list
from variantkit.repo.artifacts import PART, IndexEntry
from variantkit.repo.catalog import Catalog, catalogs
from variantkit.repo.index import SUBSET_ANNOTATION, Release, is_release_index
from variantkit.repo.leases import CLAIM, LEASE_TAG, Claim, PruneLease, is_active
from variantkit.reporter import Reporter

_BATCH = 32
_ROUNDS = 5
_EMPTY_BLOB = digest_of(b"{}")
"""It is never deleted, because leases use it."""
_ENTRY_TAG = re.compile(r"entry-[0-9a-f]{32}")
_SIGNATURE_TAG = re.compile(r"signature-[0-9a-f]{32}")
_RELEASE_TAG = re.compile(r"(?:release|original|sbom|subset)-(?P<release>[0-9a-f]{32})(?:-[0-9a-f]{32})?")
_REFERRERS_TAG = re.compile(r"sha256-(?P<release>[0-9a-f]{32})[0-9a-f]{32}")


@dataclass(frozen=True)
class Garbage:
    """What no kept release uses. Only variantkit's tags can be garbage, and only if no other tag leads to them."""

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
        """By tag, the claims of publishes that have not finished and have not expired."""
        claims = {tag: Claim.decode(node.content) for tag, node in self._tagged.items() if is_active(tag, "claim")}
        return {
            tag: claim for tag, claim in claims.items() if not claim.is_fulfilled_by(self._release_under(claim.release))
        }

    @cached_property
    def _claimed_tags(self) -> set[str]:
        claims = self.open_claims.values()
        parts = (part_tag(key) for claim in claims for key in claim.keys)
        return {*self.open_claims, *(claim.release for claim in claims), *parts}

    @cached_property
    def _owners(self) -> dict[str, str]:
        """The tags that are kept as long as their release is, each with its version tag or its index's short digest."""
        owners = {}
        for tag, node in self._tagged.items():
            # A yank is never deleted. A user who has seen the release needs it in order to go back.
            if (record := STATUS_TAG.fullmatch(tag)) and record["state"] != "yanked":
                owners[tag] = f"{record['engine']}-{record['release']}"
            elif named := _RELEASE_TAG.fullmatch(tag):
                owners[tag] = named["release"]
            elif node.subject and _SIGNATURE_TAG.fullmatch(tag):
                owners[tag] = short_digest(node.subject)
        own_releases = set(owners.values())
        lists = filter(None, map(_REFERRERS_TAG.fullmatch, self._tagged))
        return owners | {each[0]: each["release"] for each in lists if each["release"] in own_releases}

    def _is_deletable(self, tag: str) -> bool:
        """Whether the tag may go. It still stays if another tag leads to the same manifest."""
        node = self._tagged.get(tag)
        if node is None or tag in self._claimed_tags:
            return False
        if LEASE_TAG.fullmatch(tag):
            return node.artifact_type == CLAIM and not is_active(tag, "pruning") and not is_active(tag, "changing")
        if PART_TAG.fullmatch(tag):
            return node.artifact_type == PART
        if _ENTRY_TAG.fullmatch(tag):
            return not self.open_claims  # these have no key, so a claim cannot name the ones that it needs
        return tag in self.dropped and is_release_index(node.content)

    def _owners_among(self, digests: set[str]) -> set[str]:
        """Every name that `_owners` may use for these manifests, and for the releases that are being published."""
        inventory, claims = self.inventory, self.open_claims.values()
        originals = (
            inventory.nodes[digest].annotation(SUBSET_ANNOTATION) for digest in digests & inventory.nodes.keys()
        )
        indexes = filter(None, (*digests, *originals, *(claim.digest for claim in claims)))
        tags = (tag for tag, digest in inventory.tags.items() if digest in digests)
        return {*map(short_digest, indexes), *tags, *self._claimed_tags}

    @cached_property
    def _kept(self) -> set[str]:
        inventory = self.inventory
        roots = [tag for tag in inventory.tags if tag not in self._owners and not self._is_deletable(tag)]
        used = inventory.below([*(inventory.tags[tag] for tag in roots), *inventory.untagged])
        owners = self._owners_among(used)
        attached = (inventory.tags[tag] for tag, owner in self._owners.items() if owner in owners)
        return used | inventory.below(attached)

    @cached_property
    def tags(self) -> dict[str, Node]:
        return {tag: node for tag, node in self._tagged.items() if self.inventory.tags[tag] not in self._kept}

    @cached_property
    def blobs(self) -> dict[str, int]:
        """The blobs that only garbage uses, with their sizes."""
        used = self.inventory.blobs_of(self._kept)
        return {blob: size for node in self.tags.values() for blob, size in node.blobs.items() if blob not in used}


@dataclass(frozen=True)
class Retention:
    keep: int | None = None
    """How many of each channel's newest releases to keep. None keeps them all."""
    drops_yanked: bool = False

    def dropped(self, catalog: Catalog) -> list[str]:
        return [release for release in catalog.releases if not self._keeps(release, catalog)]

    def _keeps(self, release: str, catalog: Catalog) -> bool:
        if self.drops_yanked and release in catalog.yanked:
            return False
        # A release that is in no channel yet is treated as one in the stable channel.
        channels = catalog.channels_of(release) or [STABLE]
        return any(self._is_recent(release, catalog.offered(channel)) for channel in channels)

    def _is_recent(self, release: str, offered: list[str]) -> bool:
        """Yanked releases and pre-releases are not counted. They go when the releases around them do."""
        if self.keep is None or len(offered) < self.keep:
            return True
        return not is_older_release(release, offered[-self.keep])


@dataclass(frozen=True)
class Pruned:
    releases: list[str]
    parts: list[str]
    tags: list[str]
    bytes: int
    in_flight: list[str]
    """The releases that are being published, promoted or yanked. Whatever they may need was kept."""


def _without_leases(tags: list[str]) -> list[str]:
    return [tag for tag in tags if not is_active(tag, "pruning")]


def _protecting_tags(inventory: Inventory) -> Iterable[str]:
    """The tags that could keep any of the inventory's releases from being deleted."""
    known = catalogs(inventory.tags)
    indexes = (node.content for node in inventory.nodes.values() if node.is_index and is_release_index(node.content))
    for engine in (Release.decode(content).engine for content in indexes):
        catalog = known.get(engine.name, Catalog(engine.name))
        yield from catalog.tags_about([engine.release])
        yield from (tag for channel in (STABLE, *catalog.channels) for tag in moving_tags(engine.name, channel))


def _why_incomplete(repository: Repository, tags: list[str], inventory: Inventory) -> VariantkitError | None:
    """Why the inventory is not the whole repository, or None if it is."""
    unseen = [tag for tag in tags if inventory.tags.get(tag) not in inventory.nodes]
    if not repository.is_local:  # a directory from `docker save` normally lacks other platforms' manifests
        unseen += [
            each for node in inventory.nodes.values() for each in node.child_indexes if each not in inventory.nodes
        ]
    if unseen:
        return IntegrityError(
            f"{repository.reference} lists {unseen[0]} but cannot serve it, so what it uses is not known.",
            "Nothing was deleted. Run this again; if it is lost, first publish it again or remove its tag.",
        )
    unlisted = repository.first_unlisted(_protecting_tags(inventory), inventory.tags)
    return incomplete_tag_list(repository, f"it lacks {unlisted}") if unlisted else None


def _releases_in_progress(inventory: Inventory) -> list[str]:
    """The version tags of releases that are being published, promoted or yanked at this moment."""
    leases = (digest for tag, digest in inventory.tags.items() if is_active(tag, "changing"))
    return [Claim.decode(inventory.nodes[digest].content).release for digest in leases]


def _find_garbage(inventory: Inventory, retention: Retention) -> Garbage:
    # A yank may be about to send users back to any of its engine's releases.
    busy = releases_by_engine(_releases_in_progress(inventory))
    idle = (catalog for name, catalog in catalogs(inventory.tags).items() if name not in busy)
    return Garbage(inventory, {f"{each.engine}-{release}" for each in idle for release in retention.dropped(each)})


def _read(repository: Repository, reporter: Reporter) -> Inventory:
    """Reads the whole repository. Tags may come and go meanwhile, so it fails only if the list has stayed the same."""
    tags = _without_leases(repository.tags())
    for _ in range(_ROUNDS):
        with reporter.task(f"Reading {len(tags)} tags"):
            inventory = Inventory.read(repository, tags)
            error = _why_incomplete(repository, tags, inventory)
        if error is None:
            return inventory
        before, tags = tags, _without_leases(repository.tags())
        if tags == before:
            raise error
    raise _keeps_changing(repository)


def _keeps_changing(repository: Repository) -> RegistryError:
    return RegistryError(
        f"{repository.reference} keeps changing, so nothing was deleted.", "Run this when it is quieter."
    )


def _delete(repository: Repository, garbage: Garbage, reporter: Reporter, renew: Callable[[], None]) -> None:
    """Deletes releases first and parts last. Then no release is ever half there, and a repeat finds what is left."""

    def delete(nodes: Iterable[Node]) -> None:
        digests = sorted({digest_of(node.content) for node in nodes})
        batch = max(1, len(digests)) if repository.is_local else _BATCH
        with reporter.task("Deleting") as progress:
            for start in range(0, len(digests), batch):
                renew()
                repository.delete_manifests(digests[start : start + batch])
                progress(start, len(digests))

    releases = {tag: node for tag, node in garbage.tags.items() if tag in garbage.dropped}
    others = [node for tag, node in garbage.tags.items() if tag not in releases]
    delete(releases.values())
    delete(node for node in others if node.is_index)
    repository.delete_blobs(garbage.blobs.keys() - {_EMPTY_BLOB})
    delete(node for node in others if not node.is_index)


def _summary(garbage: Garbage) -> Pruned:
    parts = {node.content for node in garbage.tags.values() if node.artifact_type == PART}
    return Pruned(
        releases=sorted(tag for tag in garbage.tags if tag in garbage.dropped),
        parts=sorted(IndexEntry.from_manifest(content).label for content in parts),
        tags=sorted(garbage.tags),
        bytes=sum(garbage.blobs.values()),
        in_flight=sorted(
            {*(claim.release for claim in garbage.open_claims.values()), *_releases_in_progress(garbage.inventory)}
        ),
    )


def prune(repository: Repository, retention: Retention, reporter: Reporter, *, dry_run: bool) -> Pruned:
    if repository.is_local and not dry_run:
        # A directory has locks, so it needs no lease. That also lets a prune start on a full disk.
        with repository.collecting_garbage():
            garbage = _find_garbage(_read(repository, reporter), retention)
            pruned = _summary(garbage)
            _delete(repository, garbage, reporter, renew=lambda: None)
            return pruned
    for _ in range(_ROUNDS):
        garbage = _find_garbage(_read(repository, reporter), retention)
        pruned = _summary(garbage)
        if dry_run or not garbage.tags:
            return pruned
        with PruneLease(repository) as lease:
            # A writer that started before this lease has written its own by now. One that starts later waits.
            if set(_without_leases(repository.tags_after(lease.tag))) == garbage.inventory.tags.keys():
                _delete(repository, garbage, reporter, lease.renew)
                return pruned
    raise _keeps_changing(repository)
