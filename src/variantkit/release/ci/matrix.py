"""The parts that a full release has, and the runners that build them."""

from collections.abc import Sequence

from variantkit.config.project import Project
from variantkit.config.reader import Location
from variantkit.errors import InputError
from variantkit.model.base import suggest
from variantkit.model.policy.toolchain import ToolchainDefinition, ToolkitOffer
from variantkit.model.recipe.recipe import Recipe
from variantkit.model.recipe.tables import ANY_PLATFORM
from variantkit.plan import Inputs, PlannedPart, Planner, flattened, plan_page
from variantkit.release.ci.matrix_names import MatrixNames, listed_engines
from variantkit.runtimes import RUNTIMES
from variantkit.sources.sources import Sources
from variantkit.toolchains.toolchain import Toolchain

Runner = str | list[str]
"""As `runs-on` takes it: one label, or several that a runner must all have."""


def definition_of(project: Project, toolchain: str) -> ToolchainDefinition:
    if (definition := project.toolchain(toolchain)) is None:
        raise InputError("A matrix needs a defined toolchain, not this machine's.", "Use --toolchain portable.")
    return definition


def build_platform(definition: ToolchainDefinition, planned: PlannedPart) -> str:
    """A part for any platform is built on the toolchain's first."""
    return next(iter(definition.platforms)) if planned.part.platform == ANY_PLATFORM else planned.part.platform


def runner_of(definition: ToolchainDefinition, platform: str, toolkit: ToolkitOffer | str | None) -> Runner:
    name = toolkit.name if isinstance(toolkit, ToolkitOffer) else toolkit
    labels = definition.runtimes[name].runners.get(platform, ()) if name else ()
    if not labels:
        return definition.platforms[platform].runner
    return labels[0] if len(labels) == 1 else list(labels)


def matrix_engines(project: Project, named: Sequence[str] = ()) -> list[str]:
    """Those named, or else those of `[matrix]`, each once and by its usual name."""
    return list(dict.fromkeys(map(project.engine_named, named))) or listed_engines(project)


def _offered(project: Project, inputs: Inputs, toolchain: str) -> list[PlannedPart]:
    """Every core and module that the toolchain can build, whether or not the recipe has its runtime."""
    definition = definition_of(project, toolchain)
    runtimes = [name for name in project.variants.runtimes if name in definition.runtimes and name in RUNTIMES]
    offered = []
    for platform in definition.platforms:
        planner = Toolchain(project, toolchain, platform).planner(inputs, runtimes)
        offered += [planner.core(), *planner.cpus()]
        offered += [planned for toolkit in planner.toolkits for planned in planner.gpus(toolkit)]
    return offered


def _check_rebuilds(project: Project, recipe: Recipe, parts: Sequence[PlannedPart]) -> None:
    names = [name for each in parts for name in (each.part.name, f"{each.part.platform}/{each.part.name}")]
    faults: dict[Location, str] = {
        ("rebuilds", name): f"not a part of {recipe.name}. {suggest(name, names)}"
        for name in recipe.rebuilds
        if name not in names
    }
    if faults:
        raise project.recipe_faults(recipe.name, faults)


def release_parts(project: Project, engine: str, toolchain: str) -> list[PlannedPart]:
    """Each vendor part comes just before the first module that uses it."""
    inputs = Sources(project, engine).inputs
    offered = _offered(project, inputs, toolchain)
    labels = MatrixNames(project, [each.part for each in offered]).labels_for(engine)
    own = [each for each in offered if each.part.runtime in (None, *inputs.recipe.runtimes)]
    kept = flattened(each for each in own if each.part.label in labels)
    pages = plan_page(Planner.for_any_machine(inputs, project.variants, own[0].part.platform))
    _check_rebuilds(project, inputs.recipe, [*flattened(own), *pages])
    return [*kept, *pages] if kept else []
