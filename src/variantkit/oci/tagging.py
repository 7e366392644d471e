"""Writes the tags that users follow, in repositories that have no compare-and-swap."""

from collections.abc import Iterator

from variantkit.errors import InputError, RegistryError
from variantkit.model.part import Engine
from variantkit.model.versions import is_prerelease, release_order
from variantkit.oci.documents import Release, is_release_index
from variantkit.oci.repository import Repository, TaggedManifest
from variantkit.oci.spec import INDEX
from variantkit.oci.tags import newest_tag, release_tag

_ROUNDS = 20


def until_settled(repository: Repository, tag: str) -> Iterator[None]:
    """Rounds of looking and writing, to leave once a look finds nothing to write: so the last writer settles it."""
    for _ in range(_ROUNDS):
        yield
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


def require_own_tags(repository: Repository, engine: Engine) -> None:
    for tag in (engine.tag, engine.name, newest_tag(engine.name)):
        if not _is_variantkits(repository, engine.name, tag):
            raise InputError(
                f"The tag {tag} in {repository.reference} holds something that variantkit did not write.",
                "Use another destination, or remove that tag there.",
            )


def require_unpublished(repository: Repository, release: Release) -> None:
    if repository.tagged_digest(release.engine.tag) not in (None, release.digest):
        raise InputError(
            f"{release.engine.tag} is already published with other contents, and a version tag never moves.",
            "Raise `revision` in the recipe.",
        )


def _newest_index(repository: Repository, engine: Engine) -> bytes | None:
    releases = sorted({engine.release, *repository.releases(engine.name)}, key=release_order, reverse=True)
    candidates = [release for release in releases if not is_prerelease(release)]
    if repository.tagged_digest(engine.name):
        # With nothing else to point at, a tag that is already on a pre-release follows them.
        candidates += filter(is_prerelease, releases)
    indexes = (repository.manifest(f"{engine.name}-{release}") for release in candidates)
    return next(filter(is_release_index, indexes), None)


def stale_moving_tags(repository: Repository, engine: Engine) -> list[TaggedManifest]:
    """The moving tags that are not on the newest release, as they should be. The engine's version tag must exist."""
    newest = _newest_index(repository, engine)
    if newest is None:
        return []
    tags = (engine.name, newest_tag(engine.name))
    return [TaggedManifest(newest, INDEX, tag) for tag in tags if repository.find_sound_manifest(tag) != newest]


def move_tags(repository: Repository, engine: Engine) -> None:
    for _ in until_settled(repository, engine.name):
        stale = stale_moving_tags(repository, engine)
        if not stale:
            return
        repository.write_manifests(stale)


def write_release(repository: Repository, release: Release) -> None:
    """The version tag, then the moving ones. The parts and signatures must be there already."""
    engine = release.engine
    require_unpublished(repository, release)
    repository.ensure_manifest(release.content, INDEX, engine.tag)
    if repository.find_manifest(engine.tag) != release.content:
        raise InputError(f"Another publisher took {engine.tag} at the same moment.", "Raise the recipe's revision.")
    move_tags(repository, engine)
