"""`variantkit mirror`: a release, or what given hosts need of it, with its signatures."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.config.project import Project
from variantkit.config.reader import read_json
from variantkit.config.settings import load_settings
from variantkit.errors import InputError, IntegrityError
from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.tables import ANY_PLATFORM
from variantkit.model.release.part import with_runtimes
from variantkit.oci.copying import is_complete, make_copies, needed_copies
from variantkit.oci.credentials import Credentials
from variantkit.oci.reference import open_for_copying
from variantkit.oci.repository import Repository
from variantkit.oci.spec import INDEX
from variantkit.oci.trust import trust_for
from variantkit.release.sbom.storage import copy_sbom
from variantkit.repo.bundles import sound_bundles, write_bundles, write_original
from variantkit.repo.catalog import Catalog, catalogs, release_under
from variantkit.repo.documents import Release
from variantkit.repo.entries import IndexEntry
from variantkit.repo.leases import changing, claiming
from variantkit.repo.lookup import default_releases
from variantkit.repo.notices import read_notices
from variantkit.repo.required_signers import RequiredSigners
from variantkit.repo.statements import Statement, write_statement
from variantkit.repo.tagging import move_tags, require_own_tags, until_settled, version_digest
from variantkit.repo.tags import hold_tag, original_tag, promotion_tag, referrers_tag, release_tag, subset_tag, yank_tag
from variantkit.repo.verification import ResolvedRelease, engine_and_wanted, resolve
from variantkit.reporter import Reporter
from variantkit.select import Selector


@dataclass(frozen=True)
class MirrorOptions:
    engines: Sequence[str] = ()
    """Each `ENGINE[@VERSION]` or `ENGINE@CHANNEL`; none means all."""
    hosts: Sequence[Path] = ()
    gpu: str = "auto"
    login: Credentials | None = None
    allows_new_signer: bool = False


def _may_serve(entry: IndexEntry, platforms: set[str]) -> bool:
    """A later variantkit may want a skipped entry on these hosts, unless it names another OS and architecture."""
    platform = entry.part.platform if entry.part else None
    return platform is None or "/" not in platform or "/".join(platform.split("/")[:2]) in platforms


def needed_by(hosts: Sequence[Host], release: Release, variants: Variants, request: Preferences) -> list[IndexEntry]:
    """Each host's choice, what it would fall back to, and the skipped entries that may be for it."""
    candidates, platforms = release.parts, {host.platform for host in hosts}
    carried = [entry for entry in release.entries if entry.is_skipped and _may_serve(entry, platforms)]
    used = {key for entry in carried for key in entry.uses}
    parts = [part for part in candidates if part.key in used or part.platform == ANY_PLATFORM]
    for host in hosts:
        chosen = Selector(release.engine.name, host, candidates, variants, request).select()
        parts += [chosen.core, chosen.cpus[0], chosen.cpus[-1], *(option.part for option in chosen.gpus)]
    keys = used | {part.key for part in with_runtimes(parts, candidates)}
    return [*carried, *(entry for entry in release.entries if entry.key in keys)]


def _listed_in(destination: Repository, published: Release) -> set[str]:
    """The release's manifests that the destination's version tag lists."""
    tag = published.engine.tag
    tagged = version_digest(destination, published)
    if tagged is None:
        return set()
    if tagged == published.digest:
        return published.manifest_digests
    # By digest, since another mirror may move the tag meanwhile.
    if content := destination.find_sound_manifest(tagged):
        before = Release.decode(content)
        if before.subset_of == published.digest:
            return before.manifest_digests
    elif destination.tagged_digest(original_tag(published.digest)):
        # A partial mirror of this release has lost its index, which listed what is there.
        return {entry.digest for entry in published.entries if is_complete(destination, entry.manifest)}
    raise InputError(
        f"{destination.reference} already has another {tag}, and a version tag never moves.", "Mirror to a new place."
    )


def _announced_in(destination: Repository, published: Release) -> set[str]:
    """The manifests that any mirror has finished copying. The version tag may have lost some in a race."""
    if destination.tagged_digest(release_tag(published.digest)) == published.digest:
        return published.manifest_digests
    prefix = subset_tag(published.digest)
    subsets = (destination.find_release(tag) for tag in destination.tags() if tag.startswith(prefix))
    return {digest for subset in filter(None, subsets) for digest in subset.manifest_digests}


def _index_of(published: Release, digests: set[str]) -> Release:
    return published if digests >= published.manifest_digests else published.subset(digests)


def _announce(destination: Repository, published: Release, release: Release, bundles: list[bytes]) -> None:
    """Writes what must be there before the version tag, under tags that no other mirror changes."""
    if release.subset_of is None:
        destination.ensure_manifest(published.content, INDEX, release_tag(published.digest))
        write_bundles(destination, published.content, bundles)
        return
    write_original(destination, published.content, bundles)
    if not destination.is_local:
        destination.ensure_manifest(release.content, INDEX, subset_tag(published.digest, release.digest))


def _yank_tags(catalog: Catalog) -> list[str]:
    """Of releases that are not mirrored too: a home that has seen one needs its yank in order to go back."""
    return [yank_tag(catalog.engine, release) for release in sorted(catalog.yanked)]


def _notice_tags(catalog: Catalog, release: str) -> list[str]:
    promotions = [promotion_tag(catalog.engine, release, each) for each in sorted(catalog.promoted.get(release, ()))]
    hold = [hold_tag(catalog.engine, release)] if release in catalog.held else []
    return [*hold, *promotions, *_yank_tags(catalog)]


def _write_notices(destination: Repository, notices: dict[str, Statement]) -> None:
    for tag, statement in notices.items():
        write_statement(destination, statement, tag)


def _require_yanks_accepted(audience: RequiredSigners, catalog: Catalog, notices: dict[str, Statement]) -> None:
    """Installs obey a yank before any tag moves, and fail on one whose signature they refuse."""
    mirrored = Catalog.read(audience.repository, catalog.engine)
    for name in sorted((catalog.yanked - mirrored.yanked) & set(mirrored.releases)):
        if release := release_under(audience.repository, f"{catalog.engine}-{name}"):
            audience.require_notice(release, None, notices[yank_tag(catalog.engine, name)])


def _pass_on_yanks(source: Repository, audience: RequiredSigners, engines: Sequence[str], reporter: Reporter) -> bool:
    """For what the destination has already, even if the source now has nothing to put in its place."""
    destination = audience.repository
    mirrored, has_any = catalogs(destination.tags()), False
    for catalog in catalogs(source.tags()).values():
        if catalog.yanked and catalog.engine in mirrored and (catalog.engine in engines or not engines):
            notices = read_notices(source, _yank_tags(catalog))
            _require_yanks_accepted(audience, catalog, notices)
            _write_notices(destination, notices)
            has_any = True
            for release in sorted(catalog.yanked - mirrored[catalog.engine].yanked):
                reporter.note(f"{catalog.engine} {release} is now yanked in {destination.reference} too.")
    return has_any


def _bundles(found: ResolvedRelease, source: Repository) -> list[bytes]:
    """A list of signatures that the source cannot show must not make an unsigned copy."""
    tags, tag = source.tags(), referrers_tag(found.published.digest)
    bundles = found.bundles(source)
    if not bundles and tag in tags and source.find_manifest(tag) is None:
        raise IntegrityError(
            f"{source.reference} cannot show the signatures of {found.published.engine.tag}.",
            "Run this again. If they are lost, publish the release there again, with its key.",
        )
    return bundles


def _accepted_notices(
    source: Repository, audience: RequiredSigners, published: Release, bundles: list[bytes]
) -> dict[str, Statement]:
    """The notices that go with the release, if the destination's users would take it in each of its channels."""
    engine = published.engine
    catalog = Catalog.confirmed(source, engine.name, engine.release)
    notices = read_notices(source, _notice_tags(catalog, engine.release))
    _require_yanks_accepted(audience, catalog, notices)
    bundles = [*sound_bundles(audience.repository, published.digest), *bundles]
    if engine.release not in catalog.yanked:
        for channel in catalog.channels_of(engine.release):
            promotion = notices.get(promotion_tag(engine.name, engine.release, channel))
            audience.require_offer(published, channel, bundles, promotion)
    return notices


def mirror(
    found: ResolvedRelease,
    entries: Sequence[IndexEntry],
    source: Repository,
    audience: RequiredSigners,
    reporter: Reporter,
) -> Release:
    """Adds `entries` to what the destination has of the release, and restores what it has lost."""
    published, engine, destination = found.published, found.published.engine, audience.repository
    require_own_tags(destination, engine)
    digests = _listed_in(destination, published) | {entry.digest for entry in entries}
    release, bundles = _index_of(published, digests), _bundles(found, source)
    notices = _accepted_notices(source, audience, published, bundles)
    obtainable = [entry for entry in found.available.entries if entry.digest in digests]
    with claiming(destination, release, reporter):
        make_copies(source, destination, needed_copies(destination, obtainable), reporter)
        with changing(destination, published, reporter) as turn:
            # A prune may have taken an old release meanwhile, since no claim is made for one that is there.
            make_copies(source, destination, needed_copies(destination, obtainable), reporter)
            for _ in until_settled(destination, engine.tag):
                digests |= _listed_in(destination, published) | _announced_in(destination, published)
                release = _index_of(published, digests)
                _write_notices(destination, notices)
                _announce(destination, published, release, bundles)
                if destination.find_sound_manifest(engine.tag) == release.content:
                    break
                turn.require_time()
                destination.write_manifest(release.content, INDEX, engine.tag)
            copy_sbom(source, destination, published)
            move_tags(destination, engine.name, audience.require_move)
    return release


def mirror_releases(options: MirrorOptions, source: str, destination: str, reporter: Reporter) -> list[Release]:
    project, settings = Project.load(), load_settings()
    hosts = [read_json(path, Host) for path in options.hosts]
    request = Preferences(gpu=GpuChoice.parse(options.gpu, project.variants))
    origin, target = open_for_copying(source, destination, settings, options.login, reporter)
    trust = trust_for(origin.reference, settings, project.variants)
    required = trust_for(target.reference, settings, project.variants)
    audience = RequiredSigners(target, required, options.allows_new_signer, has_one_publisher=False)
    named = [engine_and_wanted(text, project) for text in options.engines]
    has_yanks = _pass_on_yanks(origin, audience, [name for name, _ in named], reporter)
    named = named or [(release.engine.name, None) for release in default_releases(origin)]
    if not named and not has_yanks:
        hint = "Check the repository's name. --engine names a release that is not in the stable channel."
        raise InputError(f"{origin.reference} holds no release to copy.", hint)
    # Nothing is copied until every release is found and has parts for every host.
    copies = []
    for name, version in named:
        release = resolve(origin, name, version, trust, or_prerelease=True)
        available = release.available
        copies.append((release, needed_by(hosts, available, project.variants, request) if hosts else available.entries))
    return [mirror(release, entries, origin, audience, reporter) for release, entries in copies]
