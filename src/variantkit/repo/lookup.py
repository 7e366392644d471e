"""Finds the release that a version or a channel means.

If a signature is required, it also checks that the release is signed, was promoted to that channel, and is not older
than one that was offered before.
"""

from dataclasses import dataclass, replace

from variantkit.config.project import Project
from variantkit.errors import IntegrityError, NotFoundError, VariantkitError
from variantkit.model.base import suggest
from variantkit.model.install.settings import Trust
from variantkit.model.release.engine import Engine
from variantkit.model.release.tags import channel_tag, newest_tag, promotion_tag, yank_tag
from variantkit.model.release.versions import STABLE, channel_named, is_channel, is_older_release, is_prerelease
from variantkit.oci.cosign import check_signed
from variantkit.oci.repository import Repository
from variantkit.repo.catalog import Catalog, catalogs
from variantkit.repo.index import Release, find_release, is_release_index
from variantkit.repo.signatures import TAMPERED, awaits_promotion, read_original, read_signatures
from variantkit.repo.status import find_status, find_yank

_RELEASES_SHOWN = 10


@dataclass(frozen=True)
class ResolvedRelease:
    published: Release
    """As published and signed."""
    available: Release
    """The same, or in a partial mirror those of its parts that are there."""
    yanked_past: tuple[str, ...] = ()
    """Newer releases that this machine had seen, and that signed yanks have withdrawn."""

    def signatures(self, repository: Repository) -> list[bytes]:
        if self.available.subset_of is None:
            return read_signatures(repository, self.published.digest)
        return read_original(repository, self.published.digest)[1]


def _read_tag(repository: Repository, tag: str) -> ResolvedRelease | None:
    tagged = find_release(repository, tag)
    if tagged is None:
        return None
    if tagged.subset_of is None:
        return ResolvedRelease(tagged, tagged)
    published = Release.decode(read_original(repository, tagged.subset_of)[0])
    return ResolvedRelease(published, published.subset(tagged.manifest_digests))


def _is_named_by(released: Engine, engine: str, version: str | None) -> bool:
    return released.name == engine and version in (None, released.version, released.release)


def release_not_found(repository: Repository, engine: str, wanted: str | None) -> NotFoundError:
    """The error for a version or a channel that does not exist, with what does."""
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
    record = find_yank(repository, engine, release, Trust())
    advice = (
        f"`variantkit install {engine}@{STABLE}` gets {head}."
        if head
        else "Wait for a new release, or use --from source."
    )
    return NotFoundError(
        f"{engine} {release} is yanked, and {engine}@{asked} has no other release: {record and record.reason}",
        f"{advice} To install or show the yanked one, give its revision too: {engine}@{release}",
    )


def _only_prereleases(repository: Repository, engine: str, releases: list[str]) -> NotFoundError:
    return NotFoundError(
        f"{repository.reference} has only pre-releases of {engine}: {', '.join(releases[-_RELEASES_SHOWN:])}.",
        f"A pre-release is installed only when it is named, as in {engine}@{releases[-1]}.",
    )


def _read_version(repository: Repository, engine: str, version: str) -> ResolvedRelease | None:
    """A yanked release is found only if `version` is its whole `VERSION-REVISION`."""
    release = version
    if "-" not in version:
        catalog = Catalog.read(repository, engine)
        release = catalog.best_revision(version) or version
        if release in catalog.yanked:
            raise _only_yanked(repository, catalog, release, version)
    found = _read_tag(repository, f"{engine}-{release}")
    if found or not is_prerelease(version):
        return found
    # Another tool may have copied only the engine's tag. A pre-release there must still be installable by name.
    moving = _read_tag(repository, engine)
    return moving if moving and _is_named_by(moving.published.engine, engine, version) else None


def _is_excluded(repository: Repository, released: Engine, channel: str) -> bool:
    if channel == STABLE and is_prerelease(released.version):
        return True
    return repository.tagged_digest(yank_tag(released.name, released.release)) is not None


def _read_channel(
    repository: Repository, engine: str, channel: str, *, or_prerelease: bool
) -> tuple[ResolvedRelease | None, str | None]:
    """The release that a channel offers. If that is not the one under the channel's tag, also its version."""
    moving = _read_tag(repository, channel_tag(engine, channel))
    released = moving.published.engine if moving else None
    if released and (released.name != engine or not _is_excluded(repository, released, channel)):
        return moving, None
    catalog = Catalog.read(repository, engine)
    head, members = catalog.head(channel), catalog.members(channel)
    if head and not released:
        # A release is offered only once the channel's tag exists. Until then it is half published.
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
    return _read_version(repository, engine, release), release


def _offered_engines(repository: Repository) -> list[Catalog]:
    """The engines in the stable channel. One that has only pre-releases needs no tag of its own."""
    tags = set(repository.tags())
    stable = (catalog for catalog in catalogs(tags).values() if catalog.members(STABLE))
    return [catalog for catalog in stable if catalog.engine in tags or not catalog.head()]


def engines_in(repository: Repository) -> list[str]:
    """The engines that the repository offers, judged by the names of its tags alone."""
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


def engine_and_wanted(text: str, project: Project) -> tuple[str, str | None]:
    """Splits `ENGINE[@VERSION]` or `ENGINE@CHANNEL`. The second value is None for the stable channel."""
    name, _, wanted = text.strip().partition("@")
    if not is_channel(wanted.lower()):
        return project.engine_and_version(text)
    channel = channel_named(wanted)
    return project.engine_and_version(name)[0], None if channel == STABLE else channel


def _check_signature(repository: Repository, engine: str, found: ResolvedRelease, trust: Trust) -> bytes:
    what = f"{engine} in {repository.reference}"
    try:
        bundles = found.signatures(repository)
    except VariantkitError as error:
        raise IntegrityError(f"The signature of {what} cannot be read. {error.message}", error.hint) from None
    return check_signed(found.published.content, bundles, trust, what)


def _check_promoted(repository: Repository, release: Release, channel: str, trust: Trust) -> None:
    """A signature shows who built a release. Only a promotion shows that it is meant for this channel."""
    engine = release.engine
    record = find_status(repository, promotion_tag(engine.name, engine.release, channel), trust)
    if record is None or record.digest != release.digest:
        message = f"{repository.reference} offers {engine.tag} as {channel}, but it was never promoted there."
        raise IntegrityError(message, TAMPERED)


def _yanks_between(repository: Repository, offered: Engine, known: str, channel: str, trust: Trust) -> list[str]:
    """The yanks that lead from `known` back to `offered`.

    Each step back needs a signed yank, which names the oldest release that users may be moved to.
    """
    newer, yanked = known, []
    while is_older_release(offered.release, newer):
        record = find_yank(repository, offered.name, newer, trust)
        fallback = (record.fallbacks or {}).get(channel) if record else None
        if fallback is None or not is_older_release(fallback, newer):
            raise IntegrityError(
                f"{repository.reference} offers {offered.tag} as the newest, but it offered {newer} before.",
                f"If you want the older one, name it: {offered.name}@{offered.release}",
            )
        yanked.append(newer)
        newer = fallback
    return yanked


def _check_release(
    repository: Repository, engine: str, version: str | None, found: ResolvedRelease, trust: Trust
) -> bytes | None:
    """Checks the release's signature and its name. Returns the trusted signature, if one is required."""
    bundle = _check_signature(repository, engine, found, trust) if trust.is_set else None
    released = found.published.engine
    if not _is_named_by(released, engine, version):
        raise IntegrityError(f"The tag for {engine} in {repository.reference} holds {released.tag}.", TAMPERED)
    return bundle


def resolve(  # noqa: PLR0913
    repository: Repository,
    engine: str,
    wanted: str | None,
    trust: Trust,
    seen: str | None = None,
    *,
    or_prerelease: bool = False,
) -> ResolvedRelease:
    """`wanted` is a version or a channel, and `seen` is the newest signed release that this machine got from it.

    If `wanted` is None, this is the newest final release. With `or_prerelease`, a pre-release will do if there is none.
    """
    if wanted and not is_channel(wanted):
        named = _read_version(repository, engine, wanted)
        if named is None:
            raise release_not_found(repository, engine, wanted)
        _check_release(repository, engine, wanted, named, trust)
        return named

    channel = wanted or STABLE
    # Read this tag first. Then a publish between the two reads cannot look like a rollback.
    newest = find_release(repository, newest_tag(engine, channel)) if trust.is_set else None
    found, version = _read_channel(repository, engine, channel, or_prerelease=or_prerelease)
    if found is None:
        raise release_not_found(repository, engine, wanted)
    bundle = _check_release(repository, engine, version, found, trust)
    if bundle is None:
        return found
    if channel != STABLE or awaits_promotion(bundle):
        _check_promoted(repository, found.published, channel, trust)
    yanked = []
    for known in dict.fromkeys(filter(None, (seen, newest.engine.release if newest else None))):
        # The stable channel does not offer pre-releases, so being older than one is not a rollback.
        if channel != STABLE or not is_prerelease(known):
            yanked += _yanks_between(repository, found.published.engine, known, channel, trust)
    return replace(found, yanked_past=tuple(dict.fromkeys(yanked)))


def resolve_latest_build(repository: Repository, engine: str, trust: Trust) -> ResolvedRelease:
    """The release under the engine's tag, even a pre-release. In a build directory, that is what was built last.

    If a signature is required, it is the release that an install would take.
    """
    moving = None if trust.is_set else _read_tag(repository, engine)
    if moving and moving.published.engine.name == engine:
        return moving
    return resolve(repository, engine, None, trust, or_prerelease=True)
