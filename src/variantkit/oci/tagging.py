"""Writes the tags that users follow, in repositories that have no compare-and-swap."""

from collections.abc import Iterator

from variantkit.errors import InputError, RegistryError
from variantkit.model.channels import STABLE
from variantkit.model.engine import Engine
from variantkit.oci.catalog import Catalog
from variantkit.oci.documents import Release, is_release_index
from variantkit.oci.repository import Repository, TaggedManifest
from variantkit.oci.spec import INDEX
from variantkit.oci.tags import channel_tag, newest_tag, release_tag
from variantkit.stopping import sleep

_ROUNDS = 20
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 5


def until_settled(repository: Repository, tag: str) -> Iterator[None]:
    """Rounds of looking and writing, to leave once a look finds nothing to write: so the last writer settles it."""
    for number in range(_ROUNDS):
        # A registry's replica may show the old value for a while.
        sleep(min(_LONGEST_WAIT, _FIRST_WAIT * max(0, number - 1) ** 2))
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


def require_own_tags(repository: Repository, engine: Engine, channel: str = STABLE) -> None:
    for tag in (engine.tag, channel_tag(engine.name, channel), newest_tag(engine.name, channel)):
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


def _head_index(repository: Repository, catalog: Catalog, channel: str) -> bytes | None:
    candidates = catalog.offered(channel)[::-1]
    if repository.tagged_digest(channel_tag(catalog.engine, channel)):
        # With nothing else to point at, a tag that is already on a pre-release follows them.
        candidates += reversed(catalog.members(channel))
    indexes = (repository.manifest(f"{catalog.engine}-{release}") for release in candidates)
    return next(filter(is_release_index, indexes), None)


def stale_moving_tags(repository: Repository, engine: str) -> list[TaggedManifest]:
    """The moving tags that are not on their channel's newest release, as they should be."""
    catalog, stale = Catalog.read(repository, engine), []
    for channel in catalog.channels:
        head = _head_index(repository, catalog, channel)
        for tag in (channel_tag(engine, channel), newest_tag(engine, channel)):
            if head and repository.find_sound_manifest(tag) != head:
                stale.append(TaggedManifest(head, INDEX, tag))
    return stale


def move_tags(repository: Repository, engine: str) -> list[str]:
    """Returns those that it moved."""
    moved: set[str] = set()
    for _ in until_settled(repository, engine):
        stale = stale_moving_tags(repository, engine)
        if not stale:
            break
        repository.write_manifests(stale)
        moved.update(each.tag for each in stale)
    return sorted(moved)


def write_version_tag(repository: Repository, release: Release) -> None:
    """The parts and signatures must be there already."""
    engine = release.engine
    require_unpublished(repository, release)
    repository.ensure_manifest(release.content, INDEX, engine.tag)
    if repository.find_manifest(engine.tag) != release.content:
        raise InputError(f"Another publisher took {engine.tag} at the same moment.", "Raise the recipe's revision.")
