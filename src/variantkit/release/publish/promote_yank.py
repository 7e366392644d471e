"""`variantkit promote` and `yank`: which users a published release is offered to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from variantkit.errors import InputError, IntegrityError
from variantkit.model.install.settings import Trust
from variantkit.model.release.versions import STABLE, is_older_release, is_prerelease
from variantkit.oci.copying import needed_copies
from variantkit.oci.cosign import Signer, trusted_bundle
from variantkit.oci.repository import Repository
from variantkit.oci.spec import decode
from variantkit.repo.catalog import Catalog
from variantkit.repo.documents import Release
from variantkit.repo.leases import changing
from variantkit.repo.lookup import ResolvedRelease, absent
from variantkit.repo.notices import MAX_REASON, Notice, drafted, find_yank, read_notices, write_notice
from variantkit.repo.required_signers import RequiredSigners
from variantkit.repo.tagging import move_tags, require_own_tags
from variantkit.repo.tags import yank_tag
from variantkit.repo.verification import resolve
from variantkit.reporter import SILENT, Reporter


@dataclass(frozen=True)
class Standing:
    tag: str
    release: str
    digest: str
    changed: bool
    channels: dict[str, str | None]
    """The channels that are concerned, each with the release that it offers now."""


@dataclass(frozen=True)
class Order:
    """Which release a promotion or a yank is for, and who signs it."""

    engine: str
    version: str | None
    signer: Signer | None = None


def _revisions(repository: Repository, order: Order) -> list[str]:
    catalog = Catalog.confirmed(repository, order.engine)
    if order.version is None:
        example = f"{catalog.engine}@{catalog.releases[-1] if catalog.releases else 'VERSION'}"
        raise InputError("This command needs a version.", f"Name it, as in {example}.")
    if revisions := catalog.revisions(order.version):
        return revisions
    raise absent(repository, catalog.engine, order.version)


@contextmanager
def _changing(
    repository: Repository, engine: str, name: str, reporter: Reporter
) -> Iterator[tuple[ResolvedRelease, Catalog]]:
    """The release, and where all stand, once any prune has ended."""
    with changing(repository, resolve(repository, engine, name, Trust()).published, reporter):
        yield resolve(repository, engine, name, Trust()), Catalog.confirmed(repository, engine, name)


def _settle(audience: RequiredSigners, release: Release, channels: Sequence[str], *, is_posted: bool) -> Standing:
    engine, repository = release.engine, audience.repository
    moved = move_tags(repository, engine.name, audience.require_move)
    catalog = Catalog.read(repository, engine.name)
    heads = {channel: catalog.head(channel) for channel in channels}
    return Standing(engine.tag, engine.release, release.digest, is_posted or bool(moved), heads)


def require_complete(repository: Repository, release: Release) -> None:
    if lost := needed_copies(repository, release.entries):
        raise IntegrityError(
            f"{repository.reference} has lost some of {', '.join(copy.entry.label for copy in lost)}.",
            "Publish the release again, which restores it.",
        )


def lead_back_to(audience: RequiredSigners, release: Release, channel: str, signer: Signer | None) -> None:
    """A yank that left the channel empty names no way back, and users who check it would refuse an older release."""
    repository, trust, engine = audience.repository, audience.trust, release.engine
    if signer is None or (channel == STABLE and is_prerelease(engine.version)):
        return
    catalog = Catalog.read(repository, engine.name)
    if engine.release in catalog.yanked or any(
        is_older_release(engine.release, each) for each in catalog.offered(channel)
    ):
        return
    newer = [
        each
        for each in catalog.yanked
        if is_older_release(engine.release, each) and channel in catalog.channels_of(each)
    ]
    for tag, statement in read_notices(repository, (yank_tag(engine.name, each) for each in sorted(newer))).items():
        content, bundles, notice = statement.content, statement.bundles, decode(statement.content, Notice, tag)
        if notice.tag != tag or channel in (notice.fallbacks or {}):
            continue
        if trusted_bundle(content, bundles, trust, tag) if trust.is_set else signer.has_signed(content, bundles):
            fallbacks = {**(notice.fallbacks or {}), channel: engine.release}
            amended = drafted(repository, notice.model_copy(update={"fallbacks": fallbacks}), signer)
            amended.check(trust, f"The notice {tag}")
            write_notice(repository, amended, tag)


def promote(audience: RequiredSigners, order: Order, channel: str, reporter: Reporter = SILENT) -> Standing:
    """A version without a revision means its newest one."""
    repository, engine = audience.repository, order.engine
    name = _revisions(repository, order)[-1]
    with _changing(repository, engine, name, reporter) as (found, catalog):
        if name in catalog.yanked:
            yanked = find_yank(repository, engine, name, Trust())
            message = f"{engine} {name} is yanked: {yanked.reason if yanked else 'its reason is lost'}"
            raise InputError(message, "Publish it again with a higher `revision`.")
        release, is_posted = found.published, False
        require_own_tags(repository, release.engine, channel)
        require_complete(repository, found.available)
        if channel != STABLE or name in catalog.held:
            audience.require_no_keyless(found.available, channel, order.signer)
            notice = Notice.about(release, kind="promotion", channel=channel)
            statement = drafted(repository, notice, order.signer)
            audience.require_notice(found.available, channel, statement)
            audience.require_stored_offer(found.available, channel, statement)
            lead_back_to(audience, release, channel, order.signer)
            is_posted = write_notice(repository, statement, notice.tag)
        return _settle(audience, release, [channel], is_posted=is_posted)


def yank(audience: RequiredSigners, order: Order, reason: str, reporter: Reporter = SILENT) -> Standing:
    repository, engine, reason = audience.repository, order.engine, " ".join(reason.split())
    if not reason or len(reason) > MAX_REASON or not reason.isprintable():
        raise InputError(f"A reason is printable text of 1 to {MAX_REASON} characters.", "Users will read it.")
    name, *later = _revisions(repository, order)
    if later:
        message = f"{engine} {order.version} has several revisions: {', '.join([name, *later])}."
        raise InputError(message, f"Name one, as in {engine}@{later[-1]}.")
    with _changing(repository, engine, name, reporter) as (found, catalog):
        release, channels = found.published, catalog.channels_of(name)
        for channel in channels:
            require_own_tags(repository, release.engine, channel)
        earlier = {channel: catalog.before(name, channel) for channel in channels}
        fallbacks = {channel: each for channel, each in earlier.items() if each}
        audience.require_no_keyless(found.available, None, order.signer)
        notice = Notice.about(release, kind="yank", reason=reason, fallbacks=fallbacks)
        statement = drafted(repository, notice, order.signer)
        audience.require_notice(found.available, None, statement)
        for channel, fallback in fallbacks.items():
            if catalog.head(channel) == name:
                _require_way_back(audience, resolve(repository, engine, fallback, Trust()).available, channel)
        # The notice comes first: installs obey it even if the tags are never moved.
        return _settle(audience, release, channels, is_posted=write_notice(repository, statement, notice.tag))


def _require_way_back(audience: RequiredSigners, fallback: Release, channel: str) -> None:
    try:
        audience.require_stored_offer(fallback, channel)
    except InputError as error:
        raise InputError(
            f"This would send the users of {channel} back to {fallback.engine.tag}. {error.message}",
            "First publish a newer release; or publish and promote that one again, signed as its users require.",
        ) from None
