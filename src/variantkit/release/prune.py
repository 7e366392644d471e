"""`variantkit prune`: deletes what no kept release uses."""

from collections.abc import Iterable
from dataclasses import dataclass

from variantkit.errors import IntegrityError, RegistryError
from variantkit.events import Reporter
from variantkit.model.base import digest_of
from variantkit.oci.catalog import catalogs
from variantkit.oci.documents import PART
from variantkit.oci.entries import IndexEntry
from variantkit.oci.inventory import Inventory, Node
from variantkit.oci.repository import Repository
from variantkit.oci.tags import VERSION_TAG
from variantkit.release.claims import Lease, is_in_force
from variantkit.release.garbage import Garbage
from variantkit.release.retention import Retention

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
    """The releases that are being published, whose parts were kept."""


def _listing(repository: Repository) -> list[str]:
    return [tag for tag in repository.tags() if not is_in_force(tag, "pruning")]


def _find_garbage(repository: Repository, tags: list[str], retention: Retention) -> Garbage:
    inventory = Inventory.read(repository, tags)
    for tag in filter(VERSION_TAG.fullmatch, tags):
        if inventory.tags.get(tag) not in inventory.nodes:
            raise IntegrityError(
                f"{repository.reference} lists {tag} and cannot show it, so what it uses is not known.",
                "Nothing was deleted. Run this again; if the release is lost, publish it again first.",
            )
    dropped = {
        f"{name}-{release}" for name, catalog in catalogs(tags).items() for release in retention.dropped(catalog)
    }
    return Garbage(inventory, dropped)


def _delete(repository: Repository, nodes: Iterable[Node], lease: Lease, reporter: Reporter) -> None:
    digests = sorted({digest_of(node.content) for node in nodes})
    batch = max(1, len(digests)) if repository.is_local else _BATCH
    with reporter.task("Deleting") as progress:
        for start in range(0, len(digests), batch):
            lease.renew()
            repository.delete_manifests(digests[start : start + batch])
            progress(start, len(digests))


def _collect(repository: Repository, garbage: Garbage, lease: Lease, reporter: Reporter) -> None:
    """From the top down, so that no release is ever half there, and a repeat finds whatever is left."""
    releases = {tag: node for tag, node in garbage.tags.items() if tag in garbage.dropped}
    others = [node for tag, node in garbage.tags.items() if tag not in releases]
    _delete(repository, releases.values(), lease, reporter)
    _delete(repository, (node for node in others if node.is_index), lease, reporter)
    repository.delete_blobs(garbage.blobs.keys() - {_EMPTY_BLOB})
    _delete(repository, (node for node in others if not node.is_index), lease, reporter)


def _summary(garbage: Garbage) -> Pruned:
    parts = {node.content for node in garbage.tags.values() if node.kind == PART}
    return Pruned(
        releases=sorted(tag for tag in garbage.tags if tag in garbage.dropped),
        parts=sorted(IndexEntry.from_manifest(content).label for content in parts),
        tags=sorted(garbage.tags),
        bytes=sum(garbage.blobs.values()),
        in_flight=sorted({claim.release for claim in garbage.open_claims.values()}),
    )


def prune(repository: Repository, retention: Retention, reporter: Reporter, *, dry_run: bool) -> Pruned:
    for _ in range(_ROUNDS):
        tags = _listing(repository)
        with reporter.task(f"Reading {len(tags)} tags"):
            garbage = _find_garbage(repository, tags, retention)
        pruned = _summary(garbage)
        if dry_run or not garbage.tags:
            return pruned
        with repository.changing_releases(), Lease(repository) as lease:
            # A publish that began before the lease has shown itself by now; a later one waits.
            if _listing(repository) == tags:
                _collect(repository, garbage, lease, reporter)
                return pruned
    raise RegistryError(
        f"{repository.reference} keeps changing, so nothing was deleted.", "Run this when it is quieter."
    )
