"""`variantkit prune`: deletes what no kept release uses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from variantkit.errors import IntegrityError, RegistryError, VariantkitError
from variantkit.model.base import digest_of
from variantkit.model.release.versions import STABLE, is_older_release
from variantkit.oci.inventory import Inventory, Node
from variantkit.oci.repository import Repository, partial_list
from variantkit.release.publish.garbage import Garbage
from variantkit.repo.catalog import Catalog, catalogs
from variantkit.repo.documents import PART, Release, is_release_index
from variantkit.repo.entries import IndexEntry
from variantkit.repo.leases import Claim, Lease, is_in_force
from variantkit.repo.tags import moving_tags, releases_by_engine
from variantkit.reporter import Reporter


@dataclass(frozen=True)
class Retention:
    keep: int | None = None
    """How many of each channel's newest releases; None keeps them all."""
    drops_yanked: bool = False

    def dropped(self, catalog: Catalog) -> list[str]:
        return [release for release in catalog.releases if not self._keeps(release, catalog)]

    def _keeps(self, release: str, catalog: Catalog) -> bool:
        if self.drops_yanked and release in catalog.yanked:
            return False
        # One that is in no channel yet is on its way to the stable one.
        channels = catalog.channels_of(release) or [STABLE]
        return any(self._is_recent(release, catalog.offered(channel)) for channel in channels)

    def _is_recent(self, release: str, offered: list[str]) -> bool:
        """Yanked releases and pre-releases are not counted, and go when those around them do."""
        if self.keep is None or len(offered) < self.keep:
            return True
        return not is_older_release(release, offered[-self.keep])


_BATCH = 32
_ROUNDS = 5
_EMPTY_BLOB = digest_of(b"{}")
"""The lease uses it, as does the claim of a publish that is waiting."""


@dataclass(frozen=True)
class Pruned:
    releases: list[str]
    parts: list[str]
    tags: list[str]
    bytes: int
    in_flight: list[str]
    """The releases that are being published, promoted or yanked, for which more was kept."""


def _without_leases(tags: list[str]) -> list[str]:
    return [tag for tag in tags if not is_in_force(tag, "pruning")]


def _telling_tags(inventory: Inventory) -> Iterable[str]:
    """The tags that could keep a release whose index was met under any tag."""
    known = catalogs(inventory.tags)
    indexes = (node.content for node in inventory.nodes.values() if node.is_index and is_release_index(node.content))
    for engine in (Release.decode(content).engine for content in indexes):
        catalog = known.get(engine.name, Catalog(engine.name))
        yield from catalog.tags_about([engine.release])
        yield from (tag for channel in (STABLE, *catalog.channels) for tag in moving_tags(engine.name, channel))


def _gap(repository: Repository, tags: list[str], inventory: Inventory) -> VariantkitError | None:
    """Why this is not a view of the whole repository."""
    unseen = [tag for tag in tags if inventory.tags.get(tag) not in inventory.nodes]
    if not repository.is_local:  # `docker save` leaves a directory without other platforms' manifests
        unseen += [
            each for node in inventory.nodes.values() for each in node.child_indexes if each not in inventory.nodes
        ]
    if unseen:
        return IntegrityError(
            f"{repository.reference} lists {unseen[0]} and cannot show it, so what it uses is not known.",
            "Nothing was deleted. Run this again; if it is lost, first publish it again or remove its tag.",
        )
    unlisted = repository.first_unlisted(_telling_tags(inventory), inventory.tags)
    return partial_list(repository, f"it lacks {unlisted}") if unlisted else None


def _being_changed(inventory: Inventory) -> list[str]:
    """The version tags of releases that are being published, promoted or yanked at this moment."""
    marks = (digest for tag, digest in inventory.tags.items() if is_in_force(tag, "changing"))
    return [Claim.decode(inventory.nodes[digest].content).release for digest in marks]


def _find_garbage(inventory: Inventory, retention: Retention) -> Garbage:
    # A yank may be about to send users back to any of its engine's releases.
    spared = releases_by_engine(_being_changed(inventory))
    settled = (catalog for name, catalog in catalogs(inventory.tags).items() if name not in spared)
    return Garbage(inventory, {f"{each.engine}-{release}" for each in settled for release in retention.dropped(each)})


def _read(repository: Repository, reporter: Reporter) -> Inventory:
    """A gap may be only a tag that came or went meanwhile, so it is final once the list stays the same."""
    tags = _without_leases(repository.tags())
    for _ in range(_ROUNDS):
        with reporter.task(f"Reading {len(tags)} tags"):
            inventory = Inventory.read(repository, tags)
            gap = _gap(repository, tags, inventory)
        if gap is None:
            return inventory
        before, tags = tags, _without_leases(repository.tags())
        if tags == before:
            raise gap
    raise _keeps_changing(repository)


def _keeps_changing(repository: Repository) -> RegistryError:
    return RegistryError(
        f"{repository.reference} keeps changing, so nothing was deleted.", "Run this when it is quieter."
    )


def _collect(repository: Repository, garbage: Garbage, reporter: Reporter, renew: Callable[[], None]) -> None:
    """From the top down, so that no release is ever half there, and a repeat finds whatever is left."""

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
    parts = {node.content for node in garbage.tags.values() if node.kind == PART}
    return Pruned(
        releases=sorted(tag for tag in garbage.tags if tag in garbage.dropped),
        parts=sorted(IndexEntry.from_manifest(content).label for content in parts),
        tags=sorted(garbage.tags),
        bytes=sum(garbage.blobs.values()),
        in_flight=sorted(
            {*(claim.release for claim in garbage.open_claims.values()), *_being_changed(garbage.inventory)}
        ),
    )


def prune(repository: Repository, retention: Retention, reporter: Reporter, *, dry_run: bool) -> Pruned:
    if repository.is_local and not dry_run:
        # Locks do for a directory what a lease does for a registry, and need no room on its disk.
        with repository.deleting_parts():
            garbage = _find_garbage(_read(repository, reporter), retention)
            pruned = _summary(garbage)
            _collect(repository, garbage, reporter, renew=lambda: None)
            return pruned
    for _ in range(_ROUNDS):
        garbage = _find_garbage(_read(repository, reporter), retention)
        pruned = _summary(garbage)
        if dry_run or not garbage.tags:
            return pruned
        with Lease(repository) as lease:
            # A writer that began before the lease has shown itself by now; a later one waits.
            if set(_without_leases(repository.tags_after(lease.tag))) == garbage.inventory.tags.keys():
                _collect(repository, garbage, reporter, lease.renew)
                return pruned
    raise _keeps_changing(repository)
