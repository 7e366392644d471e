"""Finds the release that a version or a channel means. Nothing here checks a signature."""

from dataclasses import dataclass

from variantkit.errors import NotFoundError
from variantkit.model.base import suggest
from variantkit.model.install.settings import Trust
from variantkit.model.release.engine import Engine
from variantkit.model.release.versions import STABLE, is_channel, is_prerelease
from variantkit.oci.repository import Repository
from variantkit.repo.bundles import read_bundles, read_original
from variantkit.repo.catalog import Catalog, catalogs
from variantkit.repo.documents import Release, is_release_index
from variantkit.repo.notices import find_yank
from variantkit.repo.tags import channel_tag, yank_tag

_RELEASES_SHOWN = 10


@dataclass(frozen=True)
class ResolvedRelease:
    published: Release
    """As published and signed."""
    available: Release
    """The same, or in a partial mirror those of its parts that are there."""
    yanked_past: tuple[str, ...] = ()
    """Newer releases that this machine had seen, and that signed yanks have withdrawn."""

    def bundles(self, repository: Repository) -> list[bytes]:
        if self.available.subset_of is None:
            return read_bundles(repository, self.published.digest)
        return read_original(repository, self.published.digest)[1]


def read_tag(repository: Repository, tag: str) -> ResolvedRelease | None:
    tagged = repository.find_release(tag)
    if tagged is None:
        return None
    if tagged.subset_of is None:
        return ResolvedRelease(tagged, tagged)
    published = Release.decode(read_original(repository, tagged.subset_of)[0])
    return ResolvedRelease(published, published.subset(tagged.manifest_digests))


def is_named_by(released: Engine, engine: str, version: str | None) -> bool:
    return released.name == engine and version in (None, released.version, released.release)


def absent(repository: Repository, engine: str, wanted: str | None) -> NotFoundError:
    """`wanted` is a version or a channel."""
    catalog = Catalog.read(repository, engine)
    releases = ", ".join([each for each in catalog.releases if each not in catalog.yanked][-_RELEASES_SHOWN:])
    if not releases:
        hint = f"{suggest(engine, engines_in(repository))} --from source builds it here.".strip()
    elif wanted and is_channel(wanted) and catalog.channels:
        hint = f"{suggest(wanted, catalog.channels)} Or name a release: {releases}."
    else:
        hint = f"Ask for one of its releases with {engine}@RELEASE: {releases}."
    if releases and not wanted and not catalog.members(STABLE):
        return NotFoundError(f"No release of {engine} in {repository.reference} is promoted to {STABLE} yet.", hint)
    return NotFoundError(f"{repository.reference} has no {engine}{f'@{wanted}' if wanted else ''}.", hint)


def _only_yanked(repository: Repository, catalog: Catalog, release: str, asked: str) -> NotFoundError:
    """`asked` is the version or the channel that has no other release."""
    engine, head = catalog.engine, catalog.head()
    notice = find_yank(repository, engine, release, Trust())
    way_on = f"`variantkit install {engine}@{STABLE}` gets {head}." if head else "Wait for a new release."
    return NotFoundError(
        f"{engine} {release} is yanked, and {engine}@{asked} has no other release: {notice and notice.reason}",
        f"{way_on} To have the yanked one all the same, name it whole: {engine}@{release}",
    )


def _only_prereleases(repository: Repository, engine: str, releases: list[str]) -> NotFoundError:
    return NotFoundError(
        f"{repository.reference} has only pre-releases of {engine}: {', '.join(releases[-_RELEASES_SHOWN:])}.",
        f"A pre-release is installed only when it is named, as in {engine}@{releases[-1]}.",
    )


def read_version(repository: Repository, engine: str, version: str) -> ResolvedRelease | None:
    """A yanked release is found only by its whole `VERSION-REVISION`."""
    release = version
    if "-" not in version:
        catalog = Catalog.read(repository, engine)
        release = catalog.best_revision(version) or version
        if release in catalog.yanked:
            raise _only_yanked(repository, catalog, release, version)
    found = read_tag(repository, f"{engine}-{release}")
    if found or not is_prerelease(version):
        return found
    # Another tool may have copied the moving tag alone, and a pre-release can be had only by its name.
    moving = read_tag(repository, engine)
    return moving if moving and is_named_by(moving.published.engine, engine, version) else None


def _is_passed_over(repository: Repository, released: Engine, channel: str) -> bool:
    if channel == STABLE and is_prerelease(released.version):
        return True
    return repository.tagged_digest(yank_tag(released.name, released.release)) is not None


def read_channel(
    repository: Repository, engine: str, channel: str, *, or_prerelease: bool
) -> tuple[ResolvedRelease | None, str | None]:
    """What a channel offers, and the release that it was looked up by if not by the moving tag."""
    moving = read_tag(repository, channel_tag(engine, channel))
    released = moving.published.engine if moving else None
    if released and (released.name != engine or not _is_passed_over(repository, released, channel)):
        return moving, None
    catalog = Catalog.read(repository, engine)
    head, members = catalog.head(channel), catalog.members(channel)
    if head and not released:
        # A release counts once a moving tag is written, so one that is half published does not.
        return None, None
    if released and not members:
        if released.release in catalog.yanked:
            raise _only_yanked(repository, catalog, released.release, channel)
        members = [released.release]
    if not members:
        return None, None
    if not head and not or_prerelease:
        raise _only_prereleases(repository, engine, members)
    release = head or members[-1]
    return read_version(repository, engine, release), release


def _offered_engines(repository: Repository) -> list[Catalog]:
    """An engine that has only pre-releases needs no moving tag."""
    tags = set(repository.tags())
    stable = (catalog for catalog in catalogs(tags).values() if catalog.members(STABLE))
    return [catalog for catalog in stable if catalog.engine in tags or not catalog.head()]


def engines_in(repository: Repository) -> list[str]:
    """By the names of the tags alone."""
    return [catalog.engine for catalog in _offered_engines(repository)]


def _find_own_release(repository: Repository, tag: str) -> Release | None:
    content = repository.find_manifest(tag)
    return Release.decode(content) if content and is_release_index(content) else None


def default_releases(repository: Repository) -> list[Release]:
    """For each engine, what its name alone means, or else its newest pre-release."""
    offered = []
    for catalog in _offered_engines(repository):
        release = _find_own_release(repository, catalog.engine)
        if release is None or is_prerelease(release.engine.version) or release.engine.release in catalog.yanked:
            release = _find_own_release(repository, f"{catalog.engine}-{catalog.head() or catalog.members(STABLE)[-1]}")
        if release:
            offered.append(release)
    return offered
