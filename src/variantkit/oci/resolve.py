"""Finds the release that a name means, and checks who made it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from variantkit.errors import IntegrityError, NotFoundError, VariantkitError
from variantkit.model.base import suggest
from variantkit.model.part import Engine
from variantkit.model.settings import Trust
from variantkit.model.versions import is_older_release, is_prerelease
from variantkit.oci.bundles import TAMPERED, read_bundles, read_original
from variantkit.oci.documents import Release, is_release_index
from variantkit.oci.repository import Repository
from variantkit.oci.signatures import check_signed
from variantkit.oci.tags import newest_tag, releases_by_engine

_RELEASES_SHOWN = 10


@dataclass(frozen=True)
class ResolvedRelease:
    published: Release
    """As published and signed."""
    available: Release
    """The same, or in a partial mirror those of its parts that are there."""

    def bundles(self, repository: Repository) -> list[bytes]:
        if self.available.subset_of is None:
            return read_bundles(repository, self.published.digest)
        return read_original(repository, self.published.digest)[1]


def _read(repository: Repository, tag: str) -> ResolvedRelease | None:
    tagged = repository.find_release(tag)
    if tagged is None:
        return None
    if tagged.subset_of is None:
        return ResolvedRelease(tagged, tagged)
    published = Release.decode(read_original(repository, tagged.subset_of)[0])
    return ResolvedRelease(published, published.subset(tagged.manifest_digests))


def _is_named_by(released: Engine, engine: str, version: str | None) -> bool:
    return released.name == engine and version in (None, released.version, released.release)


def _read_version(repository: Repository, engine: str, version: str) -> ResolvedRelease | None:
    revisions = (
        [] if "-" in version else [each for each in repository.releases(engine) if each.startswith(f"{version}-")]
    )
    found = _read(repository, f"{engine}-{revisions[-1] if revisions else version}")
    if found or not is_prerelease(version):
        return found
    # Another tool may have copied the moving tag alone, and a pre-release can be had only by its name.
    moving = _read(repository, engine)
    return moving if moving and _is_named_by(moving.published.engine, engine, version) else None


def _newest_final(releases: Sequence[str]) -> str | None:
    return next((release for release in reversed(releases) if not is_prerelease(release)), None)


def _only_prereleases(repository: Repository, engine: str, releases: Sequence[str]) -> NotFoundError:
    return NotFoundError(
        f"{repository.reference} has only pre-releases of {engine}: {', '.join(releases[-_RELEASES_SHOWN:])}.",
        f"A pre-release is installed only when it is named, as in {engine}@{releases[-1]}.",
    )


def _absent(repository: Repository, engine: str, version: str | None) -> NotFoundError:
    if releases := repository.releases(engine):
        hint = f"Ask for one of its releases with {engine}@RELEASE: {', '.join(releases[-_RELEASES_SHOWN:])}."
    else:
        hint = f"{suggest(engine, engines_in(repository))} --from source builds it here.".strip()
    return NotFoundError(f"{repository.reference} has no {engine}{f'@{version}' if version else ''}.", hint)


def _read_default(
    repository: Repository, engine: str, *, or_prerelease: bool
) -> tuple[ResolvedRelease | None, str | None]:
    """What the engine's name alone means, and the version that it was looked up by if not by the moving tag."""
    moving = _read(repository, engine)
    if moving and not (moving.published.engine.name == engine and is_prerelease(moving.published.engine.version)):
        return moving, None
    releases = repository.releases(engine) or ([moving.published.engine.release] if moving else [])
    final = _newest_final(releases)
    if not releases or (final and not moving):
        # A release counts once a moving tag is written, so one that is half published does not.
        return None, None
    if not final and not or_prerelease:
        raise _only_prereleases(repository, engine, releases)
    version = final or releases[-1]
    return _read_version(repository, engine, version), version


def _check_signature(repository: Repository, engine: str, found: ResolvedRelease, trust: Trust) -> None:
    what = f"{engine} in {repository.reference}"
    try:
        bundles = found.bundles(repository)
    except VariantkitError as error:
        raise IntegrityError(f"The signature of {what} cannot be read. {error.message}", error.hint) from None
    check_signed(found.published.content, bundles, trust, what)


def _check_age(repository: Repository, released: Engine, known_releases: Iterable[str]) -> None:
    for known in known_releases:
        # To pass over a pre-release is no step back.
        if not is_prerelease(known) and is_older_release(released.release, known):
            raise IntegrityError(
                f"{repository.reference} offers {released.tag} as the newest, but it has had {known}.",
                f"If you want the older one, name it: {released.name}@{released.release}",
            )


def resolve(  # noqa: PLR0913
    repository: Repository,
    engine: str,
    version: str | None,
    trust: Trust,
    seen: str | None = None,
    *,
    or_prerelease: bool = False,
) -> ResolvedRelease:
    """`seen` is the newest signed release that this machine has had from there.

    With no version, it is the newest final release, or with `or_prerelease` the newest of any if none is final.
    """
    guards_age = trust.is_set and version is None
    # Read first: a publish between the two reads then cannot look like a step back.
    newest = repository.find_release(newest_tag(engine)) if guards_age else None
    if version is None:
        found, version = _read_default(repository, engine, or_prerelease=or_prerelease)
    else:
        found = _read_version(repository, engine, version)
    if found is None:
        raise _absent(repository, engine, version)
    released = found.published.engine
    if trust.is_set:
        _check_signature(repository, engine, found, trust)
    if not _is_named_by(released, engine, version):
        raise IntegrityError(f"The tag for {engine} in {repository.reference} holds {released.tag}.", TAMPERED)
    if guards_age:
        _check_age(repository, released, filter(None, (seen, newest.engine.release if newest else None)))
    return found


def resolve_latest_build(repository: Repository, engine: str) -> ResolvedRelease:
    """What the moving tag holds, pre-release or not: in a build directory, what was built last."""
    moving = _read(repository, engine)
    if moving and moving.published.engine.name == engine:
        return moving
    return resolve(repository, engine, None, Trust(), or_prerelease=True)


def _offered_engines(tags: Sequence[str]) -> dict[str, list[str]]:
    """With their releases. An engine that has only pre-releases needs no moving tag."""
    names = set(tags)
    by_engine = releases_by_engine(tags)
    return {name: releases for name, releases in by_engine.items() if name in names or not _newest_final(releases)}


def engines_in(repository: Repository) -> list[str]:
    """By the names of the tags alone."""
    return list(_offered_engines(repository.tags()))


def _find_own_release(repository: Repository, tag: str) -> Release | None:
    content = repository.find_manifest(tag)
    return Release.decode(content) if content and is_release_index(content) else None


def default_releases(repository: Repository) -> list[Release]:
    """For each engine, what its name alone means, or else its newest pre-release. No signature is checked."""
    offered = []
    for engine, releases in _offered_engines(repository.tags()).items():
        release = _find_own_release(repository, engine)
        if release is None or is_prerelease(release.engine.version):
            release = _find_own_release(repository, f"{engine}-{_newest_final(releases) or releases[-1]}")
        if release:
            offered.append(release)
    return offered
