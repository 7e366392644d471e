"""From a name to a release that can be trusted: signed, the one that was asked for, and no step back."""

from dataclasses import replace

from variantkit.config.project import Project
from variantkit.errors import IntegrityError, VariantkitError
from variantkit.model.install.settings import Trust
from variantkit.model.release.engine import Engine
from variantkit.model.release.versions import STABLE, channel_named, is_channel, is_older_release, is_prerelease
from variantkit.oci.cosign import awaits_promotion, check_signed
from variantkit.oci.repository import Repository
from variantkit.repo.bundles import TAMPERED
from variantkit.repo.documents import Release
from variantkit.repo.lookup import ResolvedRelease, absent, is_named_by, read_channel, read_tag, read_version
from variantkit.repo.notices import find_notice, find_yank
from variantkit.repo.tags import newest_tag, promotion_tag

__all__ = ["ResolvedRelease", "engine_and_wanted", "resolve", "resolve_latest_build"]


def engine_and_wanted(text: str, project: Project) -> tuple[str, str | None]:
    """Of `ENGINE[@VERSION]` or `ENGINE@CHANNEL`. The stable channel is None."""
    name, _, wanted = text.strip().partition("@")
    if not is_channel(wanted.lower()):
        return project.engine_and_version(text)
    channel = channel_named(wanted)
    return project.engine_and_version(name)[0], None if channel == STABLE else channel


def _check_signature(repository: Repository, engine: str, found: ResolvedRelease, trust: Trust) -> bytes:
    what = f"{engine} in {repository.reference}"
    try:
        bundles = found.bundles(repository)
    except VariantkitError as error:
        raise IntegrityError(f"The signature of {what} cannot be read. {error.message}", error.hint) from None
    return check_signed(found.published.content, bundles, trust, what)


def _check_promoted(repository: Repository, release: Release, channel: str, trust: Trust) -> None:
    """A signature says who built a release, and not that it is meant for this channel."""
    engine = release.engine
    notice = find_notice(repository, promotion_tag(engine.name, engine.release, channel), trust)
    if notice is None or notice.digest != release.digest:
        message = f"{repository.reference} offers {engine.tag} as {channel}, but it was never promoted there."
        raise IntegrityError(message, TAMPERED)


def _yanks_down_to(repository: Repository, offered: Engine, known: str, channel: str, trust: Trust) -> list[str]:
    """Each step back needs a signed yank, which says how far back it may go."""
    floor, yanked = known, []
    while is_older_release(offered.release, floor):
        notice = find_yank(repository, offered.name, floor, trust)
        fallback = (notice.fallbacks or {}).get(channel) if notice else None
        if fallback is None or not is_older_release(fallback, floor):
            raise IntegrityError(
                f"{repository.reference} offers {offered.tag} as the newest, but it has had {floor}.",
                f"If you want the older one, name it: {offered.name}@{offered.release}",
            )
        yanked.append(floor)
        floor = fallback
    return yanked


def _checked(
    repository: Repository, engine: str, version: str | None, found: ResolvedRelease, trust: Trust
) -> bytes | None:
    """Returns the signature that vouches for it, if one is required."""
    bundle = _check_signature(repository, engine, found, trust) if trust.is_set else None
    released = found.published.engine
    if not is_named_by(released, engine, version):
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
    """`wanted` is a version or a channel; `seen` is the newest signed release that this machine has had from it.

    None means the newest final release, or with `or_prerelease` the newest of any if none is final.
    """
    if wanted and not is_channel(wanted):
        named = read_version(repository, engine, wanted)
        if named is None:
            raise absent(repository, engine, wanted)
        _checked(repository, engine, wanted, named, trust)
        return named

    channel = wanted or STABLE
    # Read first: a publish between the two reads then cannot look like a step back.
    newest = repository.find_release(newest_tag(engine, channel)) if trust.is_set else None
    found, version = read_channel(repository, engine, channel, or_prerelease=or_prerelease)
    if found is None:
        raise absent(repository, engine, wanted)
    bundle = _checked(repository, engine, version, found, trust)
    if bundle is None:
        return found
    if channel != STABLE or awaits_promotion(bundle):
        _check_promoted(repository, found.published, channel, trust)
    yanked = []
    for known in dict.fromkeys(filter(None, (seen, newest.engine.release if newest else None))):
        # For the stable channel to pass over a pre-release is no step back.
        if channel != STABLE or not is_prerelease(known):
            yanked += _yanks_down_to(repository, found.published.engine, known, channel, trust)
    return replace(found, yanked_past=tuple(dict.fromkeys(yanked)))


def resolve_latest_build(repository: Repository, engine: str, trust: Trust) -> ResolvedRelease:
    """What the moving tag holds, pre-release or not: in a build directory, what was built last.

    Where a signature is required, it is what an install would take.
    """
    moving = None if trust.is_set else read_tag(repository, engine)
    if moving and moving.published.engine.name == engine:
        return moving
    return resolve(repository, engine, None, trust, or_prerelease=True)
