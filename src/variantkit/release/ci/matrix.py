"""`variantkit matrix`: the CI jobs that build what a repository lacks.

It also catches the mistakes that would otherwise fail the publish hours later.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.errors import InputError
from variantkit.model.policy.toolchain import ToolchainDefinition
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.model.release.tags import part_tag, release_tag
from variantkit.model.release.versions import STABLE, channel_named, is_prerelease
from variantkit.net.parallel import in_parallel
from variantkit.oci.connect import open_destination, open_repository
from variantkit.oci.repository import Repository
from variantkit.plan import PlannedPart
from variantkit.release.ci.jobs import Job, Runner, plan_jobs
from variantkit.release.ci.matrix_table import definition_of, matrix_engines, release_parts
from variantkit.repo.access import SOURCE, default_reference
from variantkit.repo.catalog import catalogs
from variantkit.repo.index import Release, find_release
from variantkit.repo.leases import claim_parts
from variantkit.reporter import Reporter

_PARTS_SHOWN = 6


@dataclass(frozen=True)
class MatrixOptions:
    engines: Sequence[str] = ()
    toolchain: str = "portable"
    registry: str | None = None
    one_matrix: bool = False
    """Whether all engines' jobs must fit one matrix. Otherwise each engine has its own."""
    claim: bool = False
    channel: str | None = None
    """Where the releases will be promoted, if that is known."""


@dataclass(frozen=True)
class VerifyJob:
    """A job that installs a release as a user would."""

    engine: str
    platform: str
    runner: Runner
    host: str
    """For a runner that cannot run the platform's programs: the profile of a host to export the release for."""


@dataclass(frozen=True)
class MatrixPlan:
    engines: list[str]
    jobs: list[Job]
    verify: list[VerifyJob]


@dataclass(frozen=True)
class _PlannedRelease:
    engine: Engine
    parts: list[PlannedPart]


def _planned_releases(project: Project, options: MatrixOptions) -> list[_PlannedRelease]:
    releases = []
    for name in matrix_engines(project, options.engines):
        if parts := release_parts(project, name, options.toolchain):
            releases.append(_PlannedRelease(Engine.of(project.recipe(name)), parts))
        elif options.engines:
            raise InputError(f"[[matrix.exclude]] leaves nothing of {name}.", "Narrow its entries in variants.toml.")
    return releases


def _abbreviated(labels: Sequence[str]) -> str:
    rest = len(labels) - _PARTS_SHOWN
    return ", ".join(labels[:_PARTS_SHOWN]) + (f" and {rest} more" if rest > 0 else "")


def _differences(published: Release, engine: Engine, parts: Sequence[Part]) -> list[str]:
    before, now = ({part.label: part.key for part in each} for each in (published.parts, parts))
    described = published.engine.model_dump()
    kinds = {
        "has other inputs for": [label for label in now if before.get(label, now[label]) != now[label]],
        "adds": [label for label in now if label not in before],
        "drops": [label for label in before if label not in now],
        "changes": [f"`{key}`" for key, value in engine.model_dump().items() if value != described[key]],
    }
    return [f"{verb} {_abbreviated(names)}" for verb, names in kinds.items() if names]


def _require_unchanged(repository: Repository, tags: set[str], releases: Sequence[_PlannedRelease]) -> None:
    taken = [planned for planned in releases if planned.engine.tag in tags]
    found = in_parallel(partial(find_release, repository), [planned.engine.tag for planned in taken], workers=8)
    faults = []
    for planned, published in zip(taken, found, strict=True):
        # A build directory has the version tag too, but its release is unpublished and may still gain parts.
        if published is None or (repository.is_local and release_tag(published.digest) not in tags):
            continue
        if differences := _differences(published, planned.engine, [each.part for each in planned.parts]):
            faults.append(f"{planned.engine.tag}: the plan {'; '.join(differences)}")
    if faults:
        raise InputError(
            "\n  ".join([f"Already published in {repository.reference} with other contents:", *faults]),
            "A version tag never moves, so raise `revision` in each of these recipes.",
        )


def _unyanked(tags: set[str], releases: Sequence[_PlannedRelease], reporter: Reporter) -> list[_PlannedRelease]:
    yanked = {(name, release) for name, catalog in catalogs(tags).items() for release in catalog.yanked}
    kept = []
    for planned in releases:
        if (planned.engine.name, planned.engine.release) in yanked:
            reporter.warn(f"Leaving out {planned.engine.tag}, which is yanked. Fix its recipe and raise `revision`.")
        else:
            kept.append(planned)
    return kept


def _check_channel(text: str, releases: Sequence[_PlannedRelease], reporter: Reporter) -> None:
    channel = channel_named(text)
    for engine in (planned.engine for planned in releases):
        if channel == STABLE and is_prerelease(engine.version):
            reporter.warn(f"{engine.tag} is a pre-release, which {STABLE} does not offer. Another channel does.")


def _open(project: Project, options: MatrixOptions, reporter: Reporter) -> Repository | None:
    settings = load_settings()
    reference = options.registry or default_reference(settings, project.variants)
    if reference == SOURCE:
        if options.claim:
            raise InputError("--claim needs a repository to write to.", "Name it with --registry.")
        return None
    opener = open_destination if options.claim else open_repository
    return opener(reference, settings, reporter=reporter)


def _verify_job(engine: str, platform: str, definition: ToolchainDefinition, project: Project) -> VerifyJob:
    tools, (system, _, arch) = definition.platforms[platform], platform.partition("/")
    host = {"format": 1, "os": system, "arch": arch, "cpu": {"flags": project.variants.platforms[platform].baseline}}
    return VerifyJob(engine, platform, tools.runner, json.dumps(host) if tools.built_on else "")


def plan_matrix(project: Project, options: MatrixOptions, reporter: Reporter) -> MatrixPlan:
    definition, releases = definition_of(project, options.toolchain), _planned_releases(project, options)
    if options.channel is not None:
        _check_channel(options.channel, releases, reporter)
    tags: set[str] = set()
    if repository := _open(project, options, reporter):
        tags = set(repository.tags())
        releases = _unyanked(tags, releases, reporter)
        _require_unchanged(repository, tags, releases)
        if options.claim:
            for planned in releases:
                claim_parts(repository, planned.engine, (each.part.key for each in planned.parts), reporter)
            # List them again, because a prune may have deleted parts before it saw the claims.
            tags = set(repository.tags())
    missing = {
        planned.engine.name: [each for each in planned.parts if part_tag(each.part.key) not in tags]
        for planned in releases
    }
    verify = [
        _verify_job(planned.engine.name, each.part.platform, definition, project)
        for planned in releases
        for each in planned.parts
        if each.part.kind == "core"
    ]
    jobs = plan_jobs(definition, options.toolchain, missing, one_matrix=options.one_matrix)
    return MatrixPlan(list(missing), jobs, verify)
