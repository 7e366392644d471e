"""Writes the tags that users follow, in repositories that have no compare-and-swap."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from variantkit.errors import InputError, IntegrityError, RegistryError
from variantkit.model.release.engine import Engine
from variantkit.model.release.versions import STABLE, is_older_release, is_prerelease
from variantkit.oci.repository import Repository, TaggedManifest, until_caught_up
from variantkit.oci.spec import INDEX
from variantkit.repo.catalog import Catalog, release_under
from variantkit.repo.documents import Release, is_release_index
from variantkit.repo.tags import channel_tag, moving_tags, original_tag, release_tag


def until_settled(repository: Repository, tag: str) -> Iterator[None]:
    """Rounds of looking and writing, to leave once a look finds nothing to write: so the last writer settles it."""
    yield from until_caught_up()
    raise RegistryError(
        f"The tag {tag} in {repository.reference} does not keep what is written to it.",
        "Run this again when no one else is writing there, and check that the registry lets that tag change.",
    )


def _is_variantkits(repository: Repository, engine: str, tag: str) -> bool:
    digest = repository.tagged_digest(tag)
    if digest is None:
        return True
    if content := repository.find_sound_manifest(digest):
        return is_release_index(content)
    # Its manifest is lost, so only the other tags on that digest can say whose it was.
    own_tags = (release_tag(digest), *(f"{engine}-{release}" for release in repository.releases(engine)))
    return any(repository.tagged_digest(own) == digest for own in own_tags)


def require_own_tags(repository: Repository, engine: Engine, channel: str = STABLE) -> None:
    for tag in (engine.tag, *moving_tags(engine.name, channel)):
        if not _is_variantkits(repository, engine.name, tag):
            raise InputError(
                f"The tag {tag} in {repository.reference} holds something that variantkit did not write.",
                "Use another destination, or remove that tag there.",
            )


def version_digest(repository: Repository, release: Release) -> str | None:
    """Of what the release's version tag holds. None if it is free, or has lost this same release."""
    tags, tag = repository.tags(), release.engine.tag
    digest = repository.tagged_digest(tag)
    if digest is None and tag in tags and {release_tag(release.digest), original_tag(release.digest)}.isdisjoint(tags):
        raise IntegrityError(
            f"{repository.reference} lists {tag} and cannot show it, so it may hold another build.",
            "Run this again. If that release is lost, publish its own build again, or raise `revision`.",
        )
    return digest


def require_unpublished(repository: Repository, release: Release) -> None:
    if version_digest(repository, release) not in (None, release.digest):
        raise InputError(
            f"{release.engine.tag} is already published with other contents, and a version tag never moves.",
            "Raise `revision` in the recipe.",
        )


def _head_index(repository: Repository, catalog: Catalog, channel: str) -> bytes | None:
    candidates = catalog.offered(channel)[::-1]
    if repository.tagged_digest(channel_tag(catalog.engine, channel)):
        # With nothing else to point at, a tag that is already on a pre-release follows them.
        candidates += reversed(catalog.members(channel))
    indexes = (repository.manifest(f"{catalog.engine}-{release}") for release in candidates)
    return next(filter(is_release_index, indexes), None)


def _is_ahead(repository: Repository, catalog: Catalog, channel: str, head: Release) -> bool:
    """Whether its users have a newer release that has only lost its version tag. The way back is a yank."""
    tagged = (release_under(repository, tag) for tag in moving_tags(catalog.engine, channel))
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


def due_moves(repository: Repository, engine: str) -> list[Move]:
    """The channels whose tags are not on their newest release, as they should be."""
    catalog, moves = Catalog.confirmed(repository, engine), []
    for channel in catalog.channels:
        content = _head_index(repository, catalog, channel)
        stale = [tag for tag in moving_tags(engine, channel) if repository.find_sound_manifest(tag) != content]
        if content and stale and not _is_ahead(repository, catalog, channel, head := Release.decode(content)):
            moves.append(Move(channel, head, stale))
    return moves


def move_tags(repository: Repository, engine: str, check: Callable[[Move], None]) -> list[str]:
    """Returns those that it moved. `check` raises to keep them all where they are."""
    moved: set[str] = set()
    for _ in until_settled(repository, engine):
        moves = due_moves(repository, engine)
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
    """The parts and signatures must be there already. `require_turn` raises if a rival is no longer kept out."""
    require_unpublished(repository, release)
    require_turn()
    repository.ensure_manifest(release.content, INDEX, release.engine.tag)
    if repository.tagged_digest(release.engine.tag) != release.digest:
        raise InputError(f"Another publisher took {release.engine.tag} at the same moment.", "Raise `revision`.")
