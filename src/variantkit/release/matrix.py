"""The parts that a full release has, and the CI jobs that build the missing ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from variantkit.builder.sources import Sources
from variantkit.builder.toolchain import Toolchain
from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.errors import InputError
from variantkit.events import Reporter
from variantkit.model.request import GpuChoice
from variantkit.model.toolchain import ToolchainDefinition, ToolkitOffer
from variantkit.oci.reference import SOURCE, default_reference, open_repository
from variantkit.oci.tags import part_tag
from variantkit.plan import PlannedPart, Planner, flattened
from variantkit.runtimes import RUNTIMES

MAX_JOBS = 256
"""GitHub's limit for one matrix."""
_JOB_MINUTES = 30


@dataclass(frozen=True)
class Job:
    name: str
    engine: str
    platform: str
    runner: str
    container: str
    toolchain: str
    gpu: str
    parts: str
    toolkit: str
    """What `variantkit toolchain --gpu` must install for it."""


def definition_of(project: Project, toolchain: str) -> ToolchainDefinition:
    if (definition := project.toolchain(toolchain)) is None:
        raise InputError("A matrix needs a defined toolchain, not this machine's.", "Use --toolchain portable.")
    return definition


def _platform_parts(planner: Planner) -> list[PlannedPart]:
    variants = planner.variants
    baseline, *levels = planner.cpus()
    levels = [level for level in levels if variants.matrix.cpu is None or level.part.name in variants.matrix.cpu]
    gpus = [planned for toolkit in planner.usable_toolkits() for planned in planner.gpus(toolkit)]
    if variants.matrix.gpu is not None:
        choices = [GpuChoice.parse(text, variants) for text in variants.matrix.gpu]
        gpus = [each for each in gpus if any(choice.includes(each.part) for choice in choices)]
    return flattened([planner.core(), baseline, *levels, *gpus])


def release_parts(project: Project, engine: str, toolchain: str) -> list[PlannedPart]:
    definition, sources = definition_of(project, toolchain), Sources(project, engine)
    runtimes = [name for name in sources.inputs.recipe.runtimes if name in definition.runtimes and name in RUNTIMES]
    platforms = project.variants.matrix.platforms or definition.platforms
    planners = (Toolchain(project, toolchain, platform).planner(sources.inputs, runtimes) for platform in platforms)
    return [planned for planner in planners for planned in _platform_parts(planner)]


def _bins(parts: Sequence[PlannedPart], minutes: float) -> list[list[PlannedPart]]:
    bins: list[list[PlannedPart]] = [[]]
    for planned in parts:
        # A runtime part is too small for a job of its own; it stays with what follows it.
        is_full = sum(each.minutes for each in bins[-1]) + planned.minutes > minutes
        if is_full and any(each.part.kind != "runtime" for each in bins[-1]):
            bins.append([])
        bins[-1].append(planned)
    return bins


def plan_jobs(project: Project, engines: Iterable[str], toolchain: str, existing_tags: Iterable[str]) -> list[Job]:
    definition, covered = definition_of(project, toolchain), set(existing_tags)
    groups: dict[tuple[str, str, ToolkitOffer | None], list[PlannedPart]] = {}
    for engine in engines:
        for planned in release_parts(project, engine, toolchain):
            if (tag := part_tag(planned.part.key)) not in covered:
                covered.add(tag)
                groups.setdefault((engine, planned.part.platform, planned.toolkit), []).append(planned)
    if len(groups) > MAX_JOBS:
        raise InputError(f"These engines need more than {MAX_JOBS} jobs.", "Plan fewer engines at a time.")
    minutes = _JOB_MINUTES
    while sum(len(_bins(parts, minutes)) for parts in groups.values()) > MAX_JOBS:
        minutes *= 2
    return [
        Job(
            name=f"{engine} {platform} {toolkit.name if toolkit else 'cpu'} {number}",
            engine=engine,
            platform=platform,
            runner=definition.platforms[platform].runner,
            container=(definition.runtimes[toolkit.name].container if toolkit else None) or "",
            toolchain=toolchain,
            gpu=toolkit.runtime if toolkit else "none",
            toolkit=toolkit.name if toolkit else "none",
            parts=",".join(each.part.name for each in members),
        )
        for (engine, platform, toolkit), parts in groups.items()
        for number, members in enumerate(_bins(parts, minutes), 1)
    ]


def missing_jobs(
    project: Project, engines: Sequence[str], toolchain: str, registry: str | None, reporter: Reporter
) -> tuple[list[str], list[Job]]:
    """The engines that are meant, and the jobs for the parts that the registry lacks."""
    names = [project.engine_named(name) for name in engines or project.variants.matrix.engines or project.engines()]
    settings = load_settings()
    reference = registry or default_reference(settings, project.variants)
    tags = [] if reference == SOURCE else open_repository(reference, settings, reporter=reporter).tags()
    return names, plan_jobs(project, names, toolchain, tags)
