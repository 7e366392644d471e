"""`variantkit show`: gathers what a repository can tell of one release. No part is downloaded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.errors import InputError, IntegrityError, NotFoundError
from variantkit.model.install.settings import Trust
from variantkit.model.policy.variants import Variants
from variantkit.oci.credentials import Credentials
from variantkit.oci.reference import SOURCE, canonical, default_reference, open_source
from variantkit.oci.repository import Repository
from variantkit.oci.trust import trust_for
from variantkit.release.sbom.provenance import CiRun, Details, read_details
from variantkit.release.sbom.storage import find_sbom, make_sbom
from variantkit.release.sbom.summary import claims_about
from variantkit.release.show.comparison import Comparison, changes_between
from variantkit.release.show.coverage import Support, coverage
from variantkit.repo.catalog import Catalog
from variantkit.repo.notices import find_yank
from variantkit.repo.verification import ResolvedRelease, engine_and_wanted, resolve
from variantkit.reporter import Reporter

Signature = Literal["verified", "unchecked", "unsigned", "unreadable"]


@dataclass(frozen=True)
class ShowOptions:
    engine: str
    """`ENGINE[@VERSION]` or `ENGINE@CHANNEL`."""
    source: str | None = None
    against: str | None = None
    project: Path | None = None
    trust: Trust | None = None
    login: Credentials | None = None


@dataclass(frozen=True)
class Overview:
    reference: str
    release: ResolvedRelease
    variants: Variants
    catalog: Catalog
    yank_reason: str | None
    signature: Signature
    sbom: Signature | None
    """None if the release carries none."""
    run: CiRun | None
    details: Details
    support: list[Support]
    changes: Comparison | None


@dataclass(frozen=True)
class _Opened:
    repository: Repository
    project: Project
    trust: Trust
    catalog: Catalog
    wanted: str | None
    """A version or a channel."""

    @classmethod
    def of(cls, options: ShowOptions, reporter: Reporter) -> "_Opened":
        project, settings = Project.load(options.project), load_settings()
        engine, wanted = engine_and_wanted(options.engine, project)
        reference = canonical(options.source or default_reference(settings, project.variants))
        if reference == SOURCE:
            raise InputError(
                "`show` describes a built release, and needs the repository that holds it.",
                "Pass --from oci:DIR or --from REPOSITORY. `variantkit select` says what would be built from source.",
            )
        repository = open_source(reference, settings, options.login, reporter=reporter)
        trust = options.trust or trust_for(reference, settings, project.variants)
        return cls(repository, project, trust, Catalog.read(repository, engine), wanted)

    def release(self, wanted: str | None) -> ResolvedRelease:
        # A yanked release is found only by its whole name.
        whole_name = self.catalog.best_revision(wanted) if wanted else None
        return resolve(self.repository, self.catalog.engine, whole_name or wanted, self.trust, or_prerelease=True)

    def yank_reason(self, found: ResolvedRelease, reporter: Reporter) -> str | None:
        engine = found.published.engine
        try:
            notice = find_yank(self.repository, engine.name, engine.release, self.trust)
        except (InputError, IntegrityError, NotFoundError) as error:
            reporter.warn(f"{error.message.removesuffix('.')}. Its reason is left out.")
            return None
        return notice.reason if notice else None

    def signature(self, found: ResolvedRelease) -> Signature:
        if self.trust.is_set:
            return "verified"  # or it would not have been found
        try:
            return "unchecked" if found.bundles(self.repository) else "unsigned"
        except (InputError, IntegrityError, NotFoundError):
            return "unreadable"

    def sbom_and_run(self, found: ResolvedRelease, reporter: Reporter) -> tuple[Signature | None, CiRun | None]:
        sbom = find_sbom(self.repository, found.published)
        if sbom is None:
            return None, None
        try:
            sbom.check(self.trust, f"The SBOM of {found.published.engine.tag}")
        except IntegrityError as error:
            reporter.warn(f"{error.message.removesuffix('.')}. The CI run that it names is left out.")
            return "unchecked" if sbom.bundles else "unsigned", None
        claims = claims_about(found.published.digest, sbom.content)
        run = claims.run if claims else None
        if self.trust.is_set:
            return "verified", run
        return "unchecked" if sbom.bundles else "unsigned", run


def overview(options: ShowOptions, reporter: Reporter) -> Overview:
    opened = _Opened.of(options, reporter)
    repository, project = opened.repository, opened.project
    engine = opened.catalog.engine
    other = None
    if options.against is not None:
        against = options.against.removeprefix(f"{engine}@")
        other = opened.release(engine_and_wanted(f"{engine}@{against}", project)[1])
    found = opened.release(opened.wanted)
    artifacts = (*found.available.artifacts, *(other.available.artifacts if other else ()))
    details = read_details(repository, {each.manifest.digest: each for each in artifacts}.values())
    sbom, run = opened.sbom_and_run(found, reporter)
    return Overview(
        reference=repository.reference,
        release=found,
        variants=project.variants,
        catalog=opened.catalog,
        yank_reason=opened.yank_reason(found, reporter),
        signature=opened.signature(found),
        sbom=sbom,
        run=run,
        details=details,
        support=coverage(engine, found.available.parts, project.variants),
        changes=changes_between(other.published, found.published, details, project.variants) if other else None,
    )


def sbom_of(options: ShowOptions, reporter: Reporter) -> bytes:
    """The one that the release carries, or else one made now from its parts."""
    if options.against is not None:
        raise InputError("An SBOM describes one release.", "Give either --sbom or --against.")
    opened = _Opened.of(options, reporter)
    found = opened.release(opened.wanted)
    published, available = found.published, found.available
    if sbom := find_sbom(opened.repository, published):
        sbom.check(opened.trust, f"The SBOM of {published.engine.tag}")
        return sbom.content
    reporter.note(f"{published.engine.tag} carries no SBOM, so this one is made from its parts, and names no CI run.")
    if absent := len(published.entries) - len(available.entries):
        reporter.warn(f"This mirror lacks {absent} of its parts, whose libraries and licences are not listed.")
    return make_sbom(published, read_details(opened.repository, available.artifacts), None)
