"""`variantkit matrix`: what a repository still lacks, and the mistakes that would fail a publish hours later."""

from collections.abc import Sequence
from dataclasses import dataclass

from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.errors import InputError
from variantkit.events import Reporter
from variantkit.model.part import Engine, Part
from variantkit.net.parallel import in_parallel
from variantkit.oci.documents import Release
from variantkit.oci.reference import SOURCE, default_reference, open_repository
from variantkit.oci.repository import Repository
from variantkit.oci.tags import part_tag, release_tag
from variantkit.plan import PlannedPart
from variantkit.release.jobs import Job, plan_jobs
from variantkit.release.matrix import Runner, definition_of, matrix_engines, release_parts, runner_of

_PARTS_SHOWN = 6


@dataclass(frozen=True)
class PlanOptions:
    engines: Sequence[str] = ()
    toolchain: str = "portable"
    registry: str | None = None
    one_matrix: bool = False
    """Whether all engines' jobs must fit one matrix. Otherwise each engine has its own."""


@dataclass(frozen=True)
class Verification:
    """A job that installs a release as a user would."""

    engine: str
    platform: str
    runner: Runner


@dataclass(frozen=True)
class Plan:
    engines: list[str]
    jobs: list[Job]
    verify: list[Verification]


@dataclass(frozen=True)
class _PlannedRelease:
    engine: Engine
    parts: list[PlannedPart]


def _planned_releases(project: Project, options: PlanOptions) -> list[_PlannedRelease]:
    releases = []
    for name in matrix_engines(project, options.engines):
        if parts := release_parts(project, name, options.toolchain):
            releases.append(_PlannedRelease(Engine.of(project.recipe(name)), parts))
        elif options.engines:
            raise InputError(f"[[matrix.exclude]] leaves nothing of {name}.", "Narrow its entries in variants.toml.")
    return releases


def _some(labels: Sequence[str]) -> str:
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
    return [f"{verb} {_some(names)}" for verb, names in kinds.items() if names]


def _require_unchanged(repository: Repository, tags: set[str], releases: Sequence[_PlannedRelease]) -> None:
    taken = [planned for planned in releases if planned.engine.tag in tags]
    found = in_parallel(repository.find_release, [planned.engine.tag for planned in taken], workers=8)
    faults = []
    for planned, published in zip(taken, found, strict=True):
        # A build directory has the version tag too, on a release that is still gathering its parts.
        if published is None or (repository.is_local and release_tag(published.digest) not in tags):
            continue
        if differences := _differences(published, planned.engine, [each.part for each in planned.parts]):
            faults.append(f"{planned.engine.tag}: the plan {'; '.join(differences)}")
    if faults:
        raise InputError(
            "\n  ".join([f"Already published in {repository.reference} with other contents:", *faults]),
            "A version tag never moves, so raise `revision` in each of these recipes.",
        )


def plan_releases(project: Project, options: PlanOptions, reporter: Reporter) -> Plan:
    definition, releases = definition_of(project, options.toolchain), _planned_releases(project, options)
    settings = load_settings()
    reference = options.registry or default_reference(settings, project.variants)
    tags: set[str] = set()
    if reference != SOURCE:
        repository = open_repository(reference, settings, reporter=reporter)
        tags = set(repository.tags())
        _require_unchanged(repository, tags, releases)
    missing = {
        planned.engine.name: [each for each in planned.parts if part_tag(each.part.key) not in tags]
        for planned in releases
    }
    verifications = [
        Verification(planned.engine.name, each.part.platform, runner_of(definition, each.part.platform, None))
        for planned in releases
        for each in planned.parts
        if each.part.kind == "core"
    ]
    jobs = plan_jobs(definition, options.toolchain, missing, one_matrix=options.one_matrix)
    return Plan(list(missing), jobs, verifications)
