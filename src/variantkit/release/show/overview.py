"""`variantkit show`: gathers what a repository can tell of one release. No part is downloaded."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.errors import InputError, IntegrityError, NotFoundError
from variantkit.model.install.settings import Trust
from variantkit.model.release.part import Part
from variantkit.oci.credentials import Credentials
from variantkit.oci.repository import Repository
from variantkit.release.sbom.provenance import CiRun, Details, ci_run_in, origin_of, read_details
from variantkit.release.sbom.storage import find_sbom, make_sbom
from variantkit.release.show.comparison import Json, compare, name_and_platform, requirements_of
from variantkit.release.show.coverage import coverage
from variantkit.repo.access import canonical_origin, default_reference, is_repository, open_source, trust_for
from variantkit.repo.artifacts import IndexEntry
from variantkit.repo.catalog import Catalog
from variantkit.repo.index import Release
from variantkit.repo.lookup import ResolvedRelease, engine_and_wanted, resolve
from variantkit.repo.status import find_yank
from variantkit.reporter import Reporter

SignatureState = Literal["verified", "unchecked", "unsigned", "unreadable"]


@dataclass(frozen=True)
class ShowOptions:
    engine: str
    """`ENGINE[@VERSION]` or `ENGINE@CHANNEL`."""
    project: Project
    source: str | None = None
    against: str | None = None
    trust: Trust | None = None
    login: Credentials | None = None


@dataclass(frozen=True)
class _Reader:
    repository: Repository
    trust: Trust
    catalog: Catalog
    wanted: str | None
    """A version or a channel."""

    @classmethod
    def open(cls, options: ShowOptions, reporter: Reporter) -> "_Reader":
        project, settings = options.project, load_settings()
        engine, wanted = engine_and_wanted(options.engine, project)
        reference = canonical_origin(options.source or default_reference(settings, project.variants))
        if not is_repository(reference):
            raise InputError(
                f"`show` describes a built release, and needs the repository that holds it, not `{reference}`.",
                "Pass --from oci:DIR or --from REPOSITORY. `variantkit select` says what would be installed.",
            )
        repository = open_source(reference, settings, options.login, reporter=reporter)
        trust = options.trust or trust_for(reference, settings, project.variants)
        return cls(repository, trust, Catalog.read(repository, engine), wanted)

    def release(self, wanted: str | None) -> ResolvedRelease:
        # A yanked release can be looked up only with its revision.
        whole_name = self.catalog.best_revision(wanted) if wanted else None
        return resolve(self.repository, self.catalog.engine, whole_name or wanted, self.trust, or_prerelease=True)

    def yank_reason(self, found: ResolvedRelease, reporter: Reporter) -> str | None:
        engine = found.published.engine
        try:
            record = find_yank(self.repository, engine.name, engine.release, self.trust)
        except (InputError, IntegrityError, NotFoundError) as error:
            reporter.warn(f"{error.message.removesuffix('.')}. Its reason is left out.")
            return None
        return record.reason if record else None

    def signature(self, found: ResolvedRelease) -> SignatureState:
        if self.trust.is_set:
            return "verified"  # otherwise looking it up would have failed
        try:
            return "unchecked" if found.signatures(self.repository) else "unsigned"
        except (InputError, IntegrityError, NotFoundError):
            return "unreadable"

    def sbom_and_run(self, found: ResolvedRelease, reporter: Reporter) -> tuple[SignatureState | None, CiRun | None]:
        sbom = find_sbom(self.repository, found.published)
        if sbom is None:
            return None, None
        try:
            sbom.check(self.trust, f"The SBOM of {found.published.engine.tag}")
        except IntegrityError as error:
            reporter.warn(f"{error.message.removesuffix('.')}. The CI run that it names is left out.")
            return "unchecked" if sbom.bundles else "unsigned", None
        run = ci_run_in(sbom.content)
        if self.trust.is_set:
            return "verified", run
        return "unchecked" if sbom.bundles else "unsigned", run


def _part(entry: IndexEntry, *, is_present: bool) -> Json:
    known = entry.part if isinstance(entry.part, Part) else None
    return name_and_platform(entry) | {
        "kind": entry.part.kind if entry.part else None,
        "key": entry.key,
        "digest": entry.digest,
        "download_bytes": known.download_bytes if known else None,
        "installed_bytes": known.installed_bytes if known else None,
        "requires": requirements_of(known) if known else None,
        "present": is_present,
        "skipped": entry.is_skipped,
    }


def _toolchains(release: Release, details: Details) -> list[Json]:
    users = defaultdict(list)
    for artifact in release.artifacts:
        part = artifact.part
        users[part.platform, part.toolchain, details[artifact.manifest.digest].tools].append(part.name)
    return [
        {"platform": platform, "name": name, "tools": list(tools), "parts": parts}
        for (platform, name, tools), parts in sorted(users.items())
    ]


def _source(release: Release, details: Details) -> Json | None:
    origin = origin_of(release, details)
    if origin is None:
        return None
    pin = origin.source.model_dump(exclude_none=True)
    return {"summary": str(origin.source), "pin": pin, "upstream": origin.upstream, "patches": list(origin.patches)}


def describe_release(options: ShowOptions, reporter: Reporter) -> Json:
    """The JSON that `show --json` prints."""
    reader, variants = _Reader.open(options, reporter), options.project.variants
    catalog, other = reader.catalog, None
    if options.against is not None:
        against = options.against.removeprefix(f"{catalog.engine}@")
        other = reader.release(engine_and_wanted(f"{catalog.engine}@{against}", options.project)[1])
    found = reader.release(reader.wanted)
    published, available, engine = found.published, found.available, found.published.engine
    artifacts = (*available.artifacts, *(other.available.artifacts if other else ()))
    details = read_details(reader.repository, {each.manifest.digest: each for each in artifacts}.values())
    sbom, run = reader.sbom_and_run(found, reporter)
    yank_reason = reader.yank_reason(found, reporter)
    support = coverage(catalog.engine, available.parts, variants)
    served, present = {row.platform for row in support}, available.manifest_digests
    return {
        "engine": engine.name,
        "version": engine.version,
        "revision": engine.revision,
        "from": reader.repository.reference,
        "digest": published.digest,
        "channels": {channel: catalog.head(channel) for channel in catalog.channels_of(engine.release)},
        "yanked": {"reason": yank_reason} if engine.release in catalog.yanked else None,
        "signature": reader.signature(found),
        "sbom": sbom,
        "partial": available.subset_of is not None,
        "packed": engine.foreign,
        "programs": list(engine.programs),
        "source": _source(published, details),
        "ci_run": run.model_dump() | {"url": run.url} if run else None,
        "toolchains": _toolchains(available, details),
        "parts": [_part(entry, is_present=entry.digest in present) for entry in published.entries],
        "support": [row.to_json() for row in support],
        "platforms_not_served": [name for name in variants.platforms if name not in served],
        "changes": compare(other.published, published, details, variants) if other else None,
    }


def sbom_of(options: ShowOptions, reporter: Reporter) -> bytes:
    """The release's stored SBOM. If it has none, one is made from its parts."""
    if options.against is not None:
        raise InputError("An SBOM describes one release.", "Give either --sbom or --against.")
    reader = _Reader.open(options, reporter)
    found = reader.release(reader.wanted)
    published, available = found.published, found.available
    if sbom := find_sbom(reader.repository, published):
        sbom.check(reader.trust, f"The SBOM of {published.engine.tag}")
        return sbom.content
    reporter.note(f"{published.engine.tag} carries no SBOM, so this one is made from its parts, and names no CI run.")
    if absent := len(published.entries) - len(available.entries):
        reporter.warn(f"This mirror lacks {absent} of its parts, whose libraries and licences are not listed.")
    return make_sbom(published, read_details(reader.repository, available.artifacts), None)
