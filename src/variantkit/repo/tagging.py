"""Writes version tags, which never move, and moves each channel's tags to its newest release."""

from collections.abc import Callable
from dataclasses import dataclass

from variantkit.errors import InputError, IntegrityError
from variantkit.model.release.engine import Engine
from variantkit.model.release.tags import channel_tag, moving_tags, original_tag, release_tag
from variantkit.model.release.versions import STABLE, is_older_release, is_prerelease
from variantkit.oci.repository import Repository, TaggedManifest, until_written
from variantkit.oci.spec import INDEX
from variantkit.repo.catalog import Catalog
from variantkit.repo.index import Release, find_intact_release, is_release_index


def _is_variantkits(repository: Repository, engine: str, tag: str) -> bool:
    digest = repository.tagged_digest(tag)
    if digest is None:
        return True
    if content := repository.find_intact_manifest(digest):
        return is_release_index(content)
    # The manifest is lost, so only the other tags on the same digest can tell who wrote it.
    own_tags = (release_tag(digest), *(f"{engine}-{release}" for release in Catalog.read(repository, engine).releases))
    return any(repository.tagged_digest(own) == digest for own in own_tags)


def require_own_tags(repository: Repository, engine: Engine, channel: str = STABLE) -> None:
    for tag in (engine.tag, *moving_tags(engine.name, channel)):
        if not _is_variantkits(repository, engine.name, tag):
            raise InputError(
                f"The tag {tag} in {repository.reference} holds something that variantkit did not write.",
                "Use another destination, or remove that tag there.",
            )


def version_digest(repository: Repository, release: Release) -> str | None:
    """The digest under the release's version tag. None if the tag is free, or has lost this very release."""
    tags, tag = repository.tags(), release.engine.tag
    digest = repository.tagged_digest(tag)
    if digest is None and tag in tags and {release_tag(release.digest), original_tag(release.digest)}.isdisjoint(tags):
        raise IntegrityError(
            f"{repository.reference} lists {tag} but cannot serve it, so it may hold another build.",
            "Run this again. If that release is lost, publish its own build again, or raise `revision`.",
        )
    return digest


def require_unpublished(repository: Repository, release: Release) -> None:
    if version_digest(repository, release) not in (None, release.digest):
        raise InputError(
            f"{release.engine.tag} is already published with other contents, and a version tag never moves.",
            "Raise `revision` in the recipe.",
        )


def _head_index(repository: Repository, catalog: Catalog, channel: str, pending: Release | None) -> bytes | None:
    """The index that the channel's tags should be on."""
    candidates = catalog.offered(channel)[::-1]
    if repository.tagged_digest(channel_tag(catalog.engine, channel)):
        # If there are only pre-releases, a tag that already exists moves to the newest of them.
        candidates += reversed(catalog.members(channel))
    tags = (f"{catalog.engine}-{release}" for release in candidates)
    indexes = (pending.content if pending and tag == pending.engine.tag else repository.manifest(tag) for tag in tags)
    return next(filter(is_release_index, indexes), None)


def _is_ahead(repository: Repository, catalog: Catalog, channel: str, head: Release) -> bool:
    """Whether the channel's tags are on a newer release that has lost its version tag. Only a yank moves them back."""
    tagged = (find_intact_release(repository, tag) for tag in moving_tags(catalog.engine, channel))
    return any(
        engine.name == catalog.engine
        and engine.release not in (*catalog.releases, *catalog.yanked)
        and not (channel == STABLE and is_prerelease(engine.version))
        and is_older_release(head.engine.release, engine.release)
        for engine in (each.engine for each in tagged if each)
    )


@dataclass(frozen=True)
class Move:
    channel: str
    head: Release
    tags: list[str]
    """The channel's tags that are not on it yet."""


def needed_moves(repository: Repository, catalog: Catalog, pending: Release | None = None) -> list[Move]:
    """The channels whose tags are not on their newest release. `pending` is a release that is yet to be written."""
    moves = []
    for channel in catalog.channels:
        content = _head_index(repository, catalog, channel, pending)
        stale = [tag for tag in moving_tags(catalog.engine, channel) if repository.find_intact_manifest(tag) != content]
        if content and stale and not _is_ahead(repository, catalog, channel, head := Release.decode(content)):
            moves.append(Move(channel, head, stale))
    return moves


def move_tags(repository: Repository, engine: str, check: Callable[[Move], None]) -> list[str]:
    """Returns the tags that it moved. `check` may raise to refuse a move, and then no tag is moved."""
    moved: set[str] = set()
    for _ in until_written(repository, engine):
        moves = needed_moves(repository, Catalog.confirmed(repository, engine))
        if not moves:
            break
        for move in moves:
            check(move)
        repository.write_manifests(
            [TaggedManifest(move.head.content, INDEX, tag) for move in moves for tag in move.tags]
        )
        moved.update(tag for move in moves for tag in move.tags)
    return sorted(moved)


def write_version_tag(repository: Repository, release: Release, require_turn: Callable[[], None]) -> None:
    """The parts and signatures must already be there. `require_turn` raises if the writer's turn is about to expire."""
    require_unpublished(repository, release)
    require_turn()
    repository.ensure_manifest(release.content, INDEX, release.engine.tag)
    if repository.tagged_digest(release.engine.tag) != release.digest:
        raise InputError(f"Another publisher took {release.engine.tag} at the same moment.", "Raise `revision`.")
