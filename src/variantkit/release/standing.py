"""`variantkit promote` and `yank`: which users a published release is offered to."""

from collections.abc import Sequence
from dataclasses import dataclass

from variantkit.errors import InputError, IntegrityError
from variantkit.model.channels import STABLE
from variantkit.model.settings import Trust
from variantkit.oci.catalog import Catalog
from variantkit.oci.copying import needed_copies
from variantkit.oci.documents import Release
from variantkit.oci.lookup import ResolvedRelease, absent
from variantkit.oci.notices import MAX_REASON, Notice, find_yank, post
from variantkit.oci.repository import Repository
from variantkit.oci.resolve import resolve
from variantkit.oci.signatures import Signer
from variantkit.oci.tagging import move_tags, require_own_tags


@dataclass(frozen=True)
class Standing:
    tag: str
    release: str
    digest: str
    changed: bool
    channels: dict[str, str | None]
    """The channels that are concerned, each with the release that it offers now."""


def require_signer(release: Release, bundles: Sequence[bytes], signer: Signer | None) -> None:
    """Users who check a release's signature believe nothing about it that the same signer has not said."""
    if not bundles:
        return
    hint = "Give the --sign-key, or --keyless, that it was published with."
    if signer is None:
        raise InputError(f"{release.engine.tag} is signed, so this must be signed too.", hint)
    if not signer.has_signed(release.content, bundles):
        raise InputError(f"{release.engine.tag} was not signed by this key or identity.", hint)


def _revisions(repository: Repository, catalog: Catalog, version: str | None) -> list[str]:
    if version is None:
        example = f"{catalog.engine}@{catalog.releases[-1] if catalog.releases else 'VERSION'}"
        raise InputError("This command needs a version.", f"Name it, as in {example}.")
    if revisions := catalog.revisions(version):
        return revisions
    raise absent(repository, catalog.engine, version)


def _settle(repository: Repository, release: Release, channels: Sequence[str], *, is_posted: bool) -> Standing:
    engine = release.engine
    moved = move_tags(repository, engine.name)
    catalog = Catalog.read(repository, engine.name)
    heads = {channel: catalog.head(channel) for channel in channels}
    return Standing(engine.tag, engine.release, release.digest, is_posted or bool(moved), heads)


def _require_complete(repository: Repository, found: ResolvedRelease) -> None:
    if lost := needed_copies(repository, found.available.entries):
        raise IntegrityError(
            f"{repository.reference} has lost some of {', '.join(copy.entry.label for copy in lost)}.",
            "Publish the release again, which restores it.",
        )


def promote(repository: Repository, engine: str, version: str | None, channel: str, signer: Signer | None) -> Standing:
    """A version without a revision means its newest one."""
    with repository.changing_releases():
        catalog = Catalog.read(repository, engine)
        name = _revisions(repository, catalog, version)[-1]
        if notice := find_yank(repository, engine, name, Trust()):
            raise InputError(
                f"{engine} {name} is yanked: {notice.reason}", "Publish it again with a higher `revision`."
            )
        found = resolve(repository, engine, name, Trust())
        release = found.published
        require_own_tags(repository, release.engine, channel)
        _require_complete(repository, found)
        is_posted = False
        if channel != STABLE or name in catalog.held:
            require_signer(release, found.bundles(repository), signer)
            is_posted = post(repository, Notice.about(release, kind="promotion", channel=channel), signer)
        return _settle(repository, release, [channel], is_posted=is_posted)


def yank(repository: Repository, engine: str, version: str | None, reason: str, signer: Signer | None) -> Standing:
    reason = " ".join(reason.split())
    if not reason or len(reason) > MAX_REASON or not reason.isprintable():
        raise InputError(f"A reason is printable text of 1 to {MAX_REASON} characters.", "Users will read it.")
    with repository.changing_releases():
        catalog = Catalog.read(repository, engine)
        name, *later = _revisions(repository, catalog, version)
        if later:
            message = f"{engine} {version} has several revisions: {', '.join([name, *later])}."
            raise InputError(message, f"Name one, as in {engine}@{later[-1]}.")
        found = resolve(repository, engine, name, Trust())
        release, channels = found.published, catalog.channels_of(name)
        require_signer(release, found.bundles(repository), signer)
        for channel in channels:
            require_own_tags(repository, release.engine, channel)
        earlier = {channel: catalog.before(name, channel) for channel in channels}
        fallbacks = {channel: each for channel, each in earlier.items() if each}
        # The notice comes first: installs obey it even if the tags are never moved.
        is_posted = post(repository, Notice.about(release, kind="yank", reason=reason, fallbacks=fallbacks), signer)
        return _settle(repository, release, channels, is_posted=is_posted)
