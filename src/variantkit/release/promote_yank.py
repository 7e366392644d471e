"""`variantkit promote` and `yank`: which users a published release is offered to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from variantkit.errors import InputError
from variantkit.model.install.settings import Trust
from variantkit.model.release.engine import Engine
from variantkit.model.release.tags import yank_tag
from variantkit.model.release.versions import STABLE, is_older_release, is_prerelease
from variantkit.oci.cosign import Signer, find_trusted_bundle
from variantkit.oci.repository import Repository
from variantkit.oci.spec import decode
from variantkit.repo.catalog import Catalog
from variantkit.repo.copying import require_complete
from variantkit.repo.index import Release
from variantkit.repo.leases import taking_turn
from variantkit.repo.lookup import ResolvedRelease, release_not_found, resolve
from variantkit.repo.signature_policy import SignaturePolicy
from variantkit.repo.status import MAX_REASON, StatusRecord, find_yank, read_statuses, signed_status, write_status
from variantkit.repo.tagging import move_tags, require_own_tags
from variantkit.reporter import SILENT, Reporter


@dataclass(frozen=True)
class StatusChange:
    tag: str
    release: str
    digest: str
    changed: bool
    channels: dict[str, str | None]
    """Each affected channel, with the release that it offers now."""


@dataclass(frozen=True)
class StatusOptions:
    """Which release a promotion or a yank is for, and who signs it."""

    engine: str
    version: str | None
    signer: Signer | None = None


def _revisions(repository: Repository, options: StatusOptions) -> list[str]:
    catalog = Catalog.confirmed(repository, options.engine)
    if options.version is None:
        example = f"{catalog.engine}@{catalog.releases[-1] if catalog.releases else 'VERSION'}"
        raise InputError("This command needs a version.", f"Name it, as in {example}.")
    if revisions := catalog.revisions(options.version):
        return revisions
    raise release_not_found(repository, catalog.engine, options.version)


@contextmanager
def _during_turn(
    repository: Repository, engine: str, name: str, reporter: Reporter
) -> Iterator[tuple[ResolvedRelease, Catalog]]:
    """Takes a turn to change the engine's tags, and then reads the release and the catalog again."""
    with taking_turn(repository, resolve(repository, engine, name, Trust()).published, reporter):
        yield resolve(repository, engine, name, Trust()), Catalog.confirmed(repository, engine, name)


def _move_channels(
    policy: SignaturePolicy, release: Release, channels: Sequence[str], *, is_written: bool
) -> StatusChange:
    engine, repository = release.engine, policy.repository
    moved = move_tags(repository, engine.name, policy.require_move)
    catalog = Catalog.read(repository, engine.name)
    heads = {channel: catalog.head(channel) for channel in channels}
    return StatusChange(engine.tag, engine.release, release.digest, is_written or bool(moved), heads)


def yanks_falling_back_to(
    engine: Engine, channel: str, catalog: Catalog, policy: SignaturePolicy, signer: Signer | None
) -> list[StatusRecord]:
    """The yanks that must be rewritten before this release enters the channel, with it added as their fallback.

    A yank of a channel's only release names no fallback, so users who check signatures would refuse an older release.
    """
    release, trust = engine.release, policy.trust
    if signer is None or release in catalog.yanked or (channel == STABLE and is_prerelease(engine.version)):
        return []
    if any(is_older_release(release, each) for each in catalog.offered(channel)):
        return []
    newer = (
        each for each in catalog.yanked if is_older_release(release, each) and channel in catalog.channels_of(each)
    )
    yanks = []
    for tag, stored in read_statuses(policy.repository, sorted(yank_tag(engine.name, each) for each in newer)).items():
        content, bundles, record = stored.content, stored.bundles, decode(stored.content, StatusRecord, tag)
        if record.tag != tag or channel in (record.fallbacks or {}):
            continue
        # Signing it again must not make a forged yank valid.
        if find_trusted_bundle(content, bundles, trust, tag) if trust.is_set else signer.has_signed(content, bundles):
            yanks.append(record.model_copy(update={"fallbacks": {**(record.fallbacks or {}), channel: release}}))
    return yanks


def rewrite_yank(record: StatusRecord, policy: SignaturePolicy, signer: Signer | None) -> None:
    signed = signed_status(policy.repository, record, signer)
    signed.check(policy.trust, f"The status record {record.tag}")
    write_status(policy.repository, signed, record.tag)


def promote(policy: SignaturePolicy, options: StatusOptions, channel: str, reporter: Reporter = SILENT) -> StatusChange:
    """A version without a revision means its newest one."""
    repository, engine = policy.repository, options.engine
    name = _revisions(repository, options)[-1]
    with _during_turn(repository, engine, name, reporter) as (found, catalog):
        if name in catalog.yanked:
            yanked = find_yank(repository, engine, name, Trust())
            message = f"{engine} {name} is yanked: {yanked.reason if yanked else 'its reason is lost'}"
            raise InputError(message, "Publish it again with a higher `revision`.")
        release, is_written = found.published, False
        require_own_tags(repository, release.engine, channel)
        require_complete(repository, found.available)
        if channel != STABLE or name in catalog.held:
            policy.require_key_if_needed(found.available, channel, options.signer)
            record = StatusRecord.about(release, kind="promotion", channel=channel)
            attachment = signed_status(repository, record, options.signer)
            policy.require_status(found.available, channel, attachment)
            policy.require_stored_offer(found.available, channel, attachment)
            for amended in yanks_falling_back_to(release.engine, channel, catalog, policy, options.signer):
                rewrite_yank(amended, policy, options.signer)
            is_written = write_status(repository, attachment, record.tag)
        return _move_channels(policy, release, [channel], is_written=is_written)


def yank(policy: SignaturePolicy, options: StatusOptions, reason: str, reporter: Reporter = SILENT) -> StatusChange:
    repository, engine, reason = policy.repository, options.engine, " ".join(reason.split())
    if not reason or len(reason) > MAX_REASON or not reason.isprintable():
        raise InputError(f"A reason is printable text of 1 to {MAX_REASON} characters.", "Users will read it.")
    name, *later = _revisions(repository, options)
    if later:
        message = f"{engine} {options.version} has several revisions: {', '.join([name, *later])}."
        raise InputError(message, f"Name one, as in {engine}@{later[-1]}.")
    with _during_turn(repository, engine, name, reporter) as (found, catalog):
        release, channels = found.published, catalog.channels_of(name)
        for channel in channels:
            require_own_tags(repository, release.engine, channel)
        earlier = {channel: catalog.before(name, channel) for channel in channels}
        fallbacks = {channel: each for channel, each in earlier.items() if each}
        policy.require_key_if_needed(found.available, None, options.signer)
        record = StatusRecord.about(release, kind="yank", reason=reason, fallbacks=fallbacks)
        attachment = signed_status(repository, record, options.signer)
        policy.require_status(found.available, None, attachment)
        for channel, fallback in fallbacks.items():
            if catalog.head(channel) == name:
                _check_fallback(policy, resolve(repository, engine, fallback, Trust()).available, channel)
        # The yank is written first, because installs obey it even if the tags are never moved.
        return _move_channels(policy, release, channels, is_written=write_status(repository, attachment, record.tag))


def _check_fallback(policy: SignaturePolicy, fallback: Release, channel: str) -> None:
    try:
        policy.require_stored_offer(fallback, channel)
    except InputError as error:
        raise InputError(
            f"This would send the users of {channel} back to {fallback.engine.tag}. {error.message}",
            "First publish a newer release, or publish and promote that one again with the required signature.",
        ) from None
