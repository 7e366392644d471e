"""`variantkit mirror`: copies releases with their signatures, either whole or only the parts that some hosts need."""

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
from variantkit.model.release.tags import hold_tag, original_tag, promotion_tag, release_tag, subset_tag, yank_tag
from variantkit.oci.credentials import Credentials
from variantkit.oci.graph import is_complete
from variantkit.oci.referrers import referrers_tag
from variantkit.oci.repository import Repository, until_written
from variantkit.oci.spec import INDEX
from variantkit.release.copy_source import Copying, CopySource
from variantkit.release.sbom.storage import copy_sbom
from variantkit.repo.access import trust_for
from variantkit.repo.artifacts import IndexEntry
from variantkit.repo.catalog import Catalog, catalogs
from variantkit.repo.copying import make_copies, needed_copies
from variantkit.repo.index import Release, find_intact_release, find_release
from variantkit.repo.leases import claiming_parts, taking_turn
from variantkit.repo.lookup import ResolvedRelease, default_releases, resolve
from variantkit.repo.signature_policy import SignaturePolicy
from variantkit.repo.signatures import Attachment, intact_signatures, write_attachment, write_original, write_signatures
from variantkit.repo.status import read_statuses
from variantkit.repo.tagging import move_tags, require_own_tags, version_digest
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


def _may_be_needed(entry: IndexEntry, platforms: set[str]) -> bool:
    """A newer variantkit on these hosts may want a skipped entry, unless that is for another platform."""
    platform = entry.part.platform if entry.part else None
    return platform is None or "/" not in platform or "/".join(platform.split("/")[:2]) in platforms


def needed_by(
    hosts: Sequence[Host], release: Release, variants: Variants, preferences: Preferences
) -> list[IndexEntry]:
    """The parts that each host would choose or fall back to, and the skipped entries that it may need."""
    candidates, platforms = release.parts, {host.platform for host in hosts}
    carried = [entry for entry in release.entries if entry.is_skipped and _may_be_needed(entry, platforms)]
    used = {key for entry in carried for key in entry.uses}
    parts = [part for part in candidates if part.key in used or part.platform == ANY_PLATFORM]
    for host in hosts:
        chosen = Selector(release.engine.name, host, candidates, variants, preferences).select()
        parts += [chosen.core, chosen.cpus[0], chosen.baseline, *(option.part for option in chosen.gpus)]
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
    # Read it by digest, because another mirror may move the tag meanwhile.
    if content := destination.find_intact_manifest(tagged):
        before = Release.decode(content)
        if before.subset_of == published.digest:
            return before.manifest_digests
    elif destination.tagged_digest(original_tag(published.digest)):
        # A partial mirror of this release has lost its index, so look for each part instead.
        return {entry.digest for entry in published.entries if is_complete(destination, entry.manifest)}
    raise InputError(
        f"{destination.reference} already has another {tag}, and a version tag never moves.", "Mirror to a new place."
    )


def _recorded_in(destination: Repository, published: Release) -> set[str]:
    """The manifests that any mirror has finished copying. After a race, the version tag may lack some of them."""
    if destination.tagged_digest(release_tag(published.digest)) == published.digest:
        return published.manifest_digests
    prefix = subset_tag(published.digest)
    subsets = (find_release(destination, tag) for tag in destination.tags() if tag.startswith(prefix))
    return {digest for subset in filter(None, subsets) for digest in subset.manifest_digests}


def _index_of(published: Release, digests: set[str]) -> Release:
    return published if digests >= published.manifest_digests else published.subset(digests)


def _record_copy(destination: Repository, published: Release, release: Release, bundles: list[bytes]) -> None:
    """Records this copy and its signatures before the version tag moves, under tags that other mirrors leave alone."""
    if release.subset_of is None:
        destination.ensure_manifest(published.content, INDEX, release_tag(published.digest))
        write_signatures(destination, published.content, bundles)
        return
    write_original(destination, published.content, bundles)
    if not destination.is_local:
        destination.ensure_manifest(release.content, INDEX, subset_tag(published.digest, release.digest))


def _yank_tags(catalog: Catalog) -> list[str]:
    """All the engine's yanks, even of releases that are not mirrored. A user who has one needs its yank to go back."""
    return [yank_tag(catalog.engine, release) for release in sorted(catalog.yanked)]


def _status_tags(catalog: Catalog, release: str) -> list[str]:
    promotions = [promotion_tag(catalog.engine, release, each) for each in sorted(catalog.promoted.get(release, ()))]
    hold = [hold_tag(catalog.engine, release)] if release in catalog.held else []
    return [*hold, *promotions, *_yank_tags(catalog)]


def _write_records(destination: Repository, records: dict[str, Attachment]) -> None:
    for tag, attachment in records.items():
        write_attachment(destination, attachment, tag)


def _require_yanks_accepted(policy: SignaturePolicy, catalog: Catalog, records: dict[str, Attachment]) -> None:
    """Installs obey a yank at once, and fail if its signature is not the one that they require."""
    mirrored = Catalog.read(policy.repository, catalog.engine)
    for name in sorted((catalog.yanked - mirrored.yanked) & set(mirrored.releases)):
        if release := find_intact_release(policy.repository, f"{catalog.engine}-{name}"):
            policy.require_status(release, None, records[yank_tag(catalog.engine, name)])


def _copy_yanks(source: Repository, policy: SignaturePolicy, engines: Sequence[str], reporter: Reporter) -> bool:
    """Copies the yanks of engines that the destination has, even if the source has no release left to offer."""
    destination = policy.repository
    mirrored, has_any = catalogs(destination.tags()), False
    for catalog in catalogs(source.tags()).values():
        if catalog.yanked and catalog.engine in mirrored and (catalog.engine in engines or not engines):
            records = read_statuses(source, _yank_tags(catalog))
            _require_yanks_accepted(policy, catalog, records)
            _write_records(destination, records)
            has_any = True
            for release in sorted(catalog.yanked - mirrored[catalog.engine].yanked):
                reporter.note(f"{catalog.engine} {release} is now yanked in {destination.reference} too.")
    return has_any


def _source_signatures(found: ResolvedRelease, source: Repository) -> list[bytes]:
    """If the source has lost its signatures, this fails rather than make an unsigned copy."""
    tags, tag = source.tags(), referrers_tag(found.published.digest)
    bundles = found.signatures(source)
    if not bundles and tag in tags and source.find_manifest(tag) is None:
        raise IntegrityError(
            f"{source.reference} cannot serve the signatures of {found.published.engine.tag}.",
            "Run this again. If they are lost, publish the release there again, with its key.",
        )
    return bundles


def _checked_statuses(
    source: Repository, policy: SignaturePolicy, published: Release, bundles: list[bytes]
) -> dict[str, Attachment]:
    """The release's status records. Raises if the destination's users would refuse it in any of its channels."""
    engine = published.engine
    catalog = Catalog.confirmed(source, engine.name, engine.release)
    records = read_statuses(source, _status_tags(catalog, engine.release))
    _require_yanks_accepted(policy, catalog, records)
    bundles = [*intact_signatures(policy.repository, published.digest), *bundles]
    if engine.release not in catalog.yanked:
        for channel in catalog.channels_of(engine.release):
            promotion = records.get(promotion_tag(engine.name, engine.release, channel))
            policy.require_offer(published, channel, bundles, promotion)
    return records


def mirror(
    found: ResolvedRelease,
    entries: Sequence[IndexEntry],
    source: Repository,
    policy: SignaturePolicy,
    reporter: Reporter,
) -> Release:
    """Adds `entries` to what the destination has of the release, and restores what it has lost."""
    published, engine, destination = found.published, found.published.engine, policy.repository
    require_own_tags(destination, engine)
    digests = _listed_in(destination, published) | {entry.digest for entry in entries}
    release, bundles = _index_of(published, digests), _source_signatures(found, source)
    records = _checked_statuses(source, policy, published, bundles)
    in_source = [entry for entry in found.available.entries if entry.digest in digests]
    with claiming_parts(destination, release, reporter):
        make_copies(source, destination, needed_copies(destination, in_source), reporter)
        with taking_turn(destination, published, reporter) as turn:
            # Check again. A release that was already there gets no claim, so a prune may have deleted it meanwhile.
            make_copies(source, destination, needed_copies(destination, in_source), reporter)
            for _ in until_written(destination, engine.tag):
                digests |= _listed_in(destination, published) | _recorded_in(destination, published)
                release = _index_of(published, digests)
                _write_records(destination, records)
                _record_copy(destination, published, release, bundles)
                if destination.find_intact_manifest(engine.tag) == release.content:
                    break
                turn.require_time()
                destination.write_manifest(release.content, INDEX, engine.tag)
            copy_sbom(source, destination, published)
            move_tags(destination, engine.name, policy.require_move)
    return release


def _mirror_all(copying: Copying, wanted: CopySource, reporter: Reporter, *, allows_new_signer: bool) -> list[Release]:
    origin, target, named = copying.source, copying.destination, copying.releases
    project, hosts, settings, preferences = wanted.project, wanted.hosts, load_settings(), Preferences(gpu=wanted.gpu)
    trust = trust_for(origin.reference, settings, project.variants)
    required = trust_for(target.reference, settings, project.variants)
    policy = SignaturePolicy(target, required, allows_new_signer, has_one_publisher=False)
    has_yanks = _copy_yanks(origin, policy, [name for name, _ in named], reporter)
    named = named or [(release.engine.name, None) for release in default_releases(origin)]
    if not named and not has_yanks:
        hint = "Check the repository's name. --engine names a release that is not in the stable channel."
        raise InputError(f"{origin.reference} holds no release to copy.", hint)
    # Nothing is copied until every release is found and has parts for every host.
    copies = []
    for name, version in named:
        release = resolve(origin, name, version, trust, or_prerelease=True)
        available = release.available
        copies.append(
            (release, needed_by(hosts, available, project.variants, preferences) if hosts else available.entries)
        )
    return [mirror(release, entries, origin, policy, reporter) for release, entries in copies]


def mirror_releases(options: MirrorOptions, source: str, destination: str, reporter: Reporter) -> list[Release]:
    project, hosts = Project.load(), [read_json(path, Host) for path in options.hosts]
    wanted = CopySource(source, options.engines, project, hosts, GpuChoice.parse(options.gpu, project.variants))
    with wanted.copying_to(destination, options.login, reporter) as copying:
        return _mirror_all(copying, wanted, reporter, allows_new_signer=options.allows_new_signer)
