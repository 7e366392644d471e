"""`variantkit build`: parts into a layout, and the release that lists them."""

from collections.abc import Sequence
from dataclasses import dataclass

from variantkit.builder.sources import Sources
from variantkit.builder.toolchain import Toolchain
from variantkit.builder.workshop import Built, Workshop
from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.events import Reporter
from variantkit.files import locked
from variantkit.model.base import suggest
from variantkit.model.part import Engine
from variantkit.model.request import GpuChoice
from variantkit.model.toolchain import HOST_TOOLCHAIN
from variantkit.model.variants import Variants
from variantkit.oci.documents import INDEX, Artifact, Release
from variantkit.oci.layout import Layout
from variantkit.oci.packing import QUICKEST, SMALLEST
from variantkit.plan import PlannedPart, Planner, flattened


@dataclass(frozen=True)
class Order:
    """What to build."""

    engine: str
    platform: str
    cpu: Sequence[str] = ()
    """Levels, or `all`. The baseline is always added, since every install needs it."""
    gpu: Sequence[GpuChoice] = ()
    only: Sequence[str] = ()
    """Part names. If given, exactly these are built, as in a matrix job."""
    toolchain: str = HOST_TOOLCHAIN
    source: str | None = None
    quick: bool = False


def runtime_of(name: str, variants: Variants) -> str | None:
    stem = name.partition("-")[0].rstrip("0123456789")
    return "rocm" if stem == "rocblas" else stem if stem in variants.runtimes else None


def _exactly(names: Sequence[str], planner: Planner) -> list[PlannedPart]:
    known = {each.part.name: each for each in planner.candidates([], GpuChoice())}
    for name in names:
        if name not in known:
            raise InputError(f"'{name}' is not a part of {planner.inputs.recipe.name}.", suggest(name, known))
    return [known[name] for name in names]


def _wanted(order: Order, planner: Planner, workshop: Workshop) -> list[PlannedPart]:
    if order.only:
        return _exactly(order.only, planner)
    baseline, *others = planner.cpus()
    if "all" in order.cpu:
        levels = [level for level in others if workshop.can_compile(level)]
        if skipped := [level.part.name for level in others if level not in levels]:
            compiler = workshop.toolchain.kit(None).compiler_version
            workshop.reporter.warn(f"Skipping {', '.join(skipped)}, which {compiler} cannot compile.")
    else:
        levels = [planner.cpu(planner.variants.level_named(order.platform, name)) for name in order.cpu]
    gpus = [planned for choice in order.gpu for planned in planner.chosen_gpus(choice)]
    return flattened([planner.core(), baseline, *levels, *gpus])


def build(order: Order, project: Project, out: Layout, reporter: Reporter) -> list[Built]:
    out.require_writable()
    sources = Sources(project, order.engine, order.source)
    toolchain = Toolchain(project, order.toolchain, order.platform)
    named = {choice.runtime for choice in order.gpu} | {runtime_of(name, project.variants) for name in order.only}
    planner = toolchain.planner(sources.inputs, [name for name in sources.inputs.recipe.runtimes if name in named])
    workshop = Workshop(sources, toolchain, project.variants, out, QUICKEST if order.quick else SMALLEST, reporter)
    built = workshop.build(_wanted(order, planner, workshop))
    add_to_release(out, Engine.of(sources.inputs.recipe), planner.family, [each.artifact for each in built])
    return built


def add_to_release(out: Layout, engine: Engine, family: str, new: Sequence[Artifact]) -> Release:
    """A build directory gathers parts over several builds, as long as they belong together."""
    with locked(out.root / ".release.lock"):
        before = out.find_release(engine.tag)
        old = before.artifacts if before else ()
        named = {each.part.label: each for each in (*old, *new) if each.part.family == family}
        used = {key for each in named.values() for key in each.part.uses}
        used |= {each.part.key for each in new if each.part.kind == "runtime"}
        # From the layout, since another build or another engine may have put them there.
        runtimes = filter(None, map(out.find_part, sorted(used)))
        release = Release.assemble(engine, [*named.values(), *runtimes])
        for tag in (engine.tag, engine.name):
            out.write_manifest(release.content, INDEX, tag)
    return release
