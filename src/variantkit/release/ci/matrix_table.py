"""Reads `[matrix]` in variants.toml, and lists the parts that a full release has."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from variantkit.config.project import Project
from variantkit.config.reader import Location
from variantkit.errors import InputError
from variantkit.model.base import nearest, suggest
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.policy.toolchain import ToolchainDefinition
from variantkit.model.policy.variants import Exclusion
from variantkit.model.recipe.recipe import Recipe
from variantkit.model.release.part import Part
from variantkit.model.spelling import platform_name
from variantkit.plan import Inputs, PlannedPart, Planner, flattened, plan_page
from variantkit.runtimes import RUNTIMES
from variantkit.sources.sources import Sources
from variantkit.toolchains.toolchain import Toolchain


class _Faults(dict[Location, str]):
    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Records a mistake and continues, so that all mistakes are reported together."""
        try:
            yield
        except InputError as error:
            self["matrix", *place] = f"{error.message} {error.hint}".strip()


def _engine(word: str, project: Project) -> str:
    engine = project.engine_named(word)
    if engine not in project.engines():
        raise InputError(f"There is no recipe for '{word}'.", suggest(word, project.engines()))
    return engine


def _listed_engines(project: Project) -> list[str]:
    known, faults = project.engines(), _Faults()
    engines = []
    for place, word in enumerate(project.variants.matrix.engines or known):
        with faults.at("engines", place):
            engines.append(word if word in known else _engine(word, project))
    if faults:
        raise project.variants_faults(faults)
    return list(dict.fromkeys(engines))


class _MatrixTable:
    def __init__(self, project: Project, offered: Sequence[Part]) -> None:
        """`offered` are the cores and modules that the toolchain can build, of every runtime."""
        self._project, self._variants, self._offered = project, project.variants, offered
        self._engines = _listed_engines(project)
        self._faults = _Faults()

    def labels_for(self, engine: str) -> set[str]:
        """The labels of the offered parts that the table keeps for this engine."""
        matrix = self._variants.matrix
        parts = self._on_listed_platforms()
        kept = [part for part in parts if self._is_essential(part)]
        # If a platform is misspelt, do not also report the names that exist only on that platform.
        scope = self._offered if self._faults else parts
        for place, word in enumerate(("all",) if matrix.cpu is None else matrix.cpu):
            with self._faults.at("cpu", place):
                kept += _within(scope, word, self._levels(word))
        if matrix.gpu is None:
            kept += [part for part in parts if part.kind == "gpu"]
        for place, word in enumerate(matrix.gpu or ()):
            with self._faults.at("gpu", place):
                kept += self._listed_gpus(word, scope)
        labels = {part.label for part in kept}
        for place, exclusion in enumerate(matrix.exclude):
            with self._faults.at("exclude", place):
                labels -= {part.label for part in self._excluded(exclusion, engine)}
        if self._faults:
            raise self._project.variants_faults(self._faults)
        return labels

    def _is_essential(self, part: Part) -> bool:
        return part.kind == "core" or part.name == next(iter(self._variants.levels(part.platform)))

    def _on_platform(self, word: str) -> list[Part]:
        name = platform_name(word)
        if parts := [part for part in self._offered if part.platform == name]:
            return parts
        hint = suggest(name, (part.platform for part in self._offered))
        raise InputError(f"'{word}' is not a platform of the toolchain.", hint)

    def _on_listed_platforms(self) -> Sequence[Part]:
        parts = []
        for place, word in enumerate(self._variants.matrix.platforms or ()):
            with self._faults.at("platforms", place):
                parts += self._on_platform(word)
        return parts or self._offered

    def _levels(self, word: str) -> list[Part]:
        levels = [part for part in self._offered if part.kind == "cpu"]
        if word.lower() == "all":
            return levels
        named = []
        for platform in dict.fromkeys(part.platform for part in levels):
            with suppress(InputError):
                name = self._variants.level_named(platform, word)
                named += [part for part in levels if (part.platform, part.name) == (platform, name)]
        if named:
            return named
        with_flag = next((part.name for part in levels if word.lower() in part.requires.cpu_flags), None)
        names = [part.name for part in levels]
        hint = f"The first level with it is '{with_flag}'." if with_flag else suggest(word, names)
        raise InputError(f"'{word}' is not a CPU level.", hint)

    def _gpus(self, word: str) -> list[Part]:
        gpus = [part for part in self._offered if part.kind == "gpu"]
        with suppress(InputError):
            if named := list(filter(GpuChoice.parse(word, self._variants).includes, gpus)):
                return named
        names = [*(part.runtime or "" for part in gpus), *(part.name for part in gpus)]
        raise InputError(f"'{word}' is not a GPU runtime or part of the toolchain.", suggest(word, names))

    def _listed_gpus(self, word: str, scope: Sequence[Part]) -> list[Part]:
        if word.lower() in ("none", "cpu"):
            return []
        parts = _within(scope, word, self._gpus(word))
        runtime = parts[0].runtime
        if not any(runtime in self._project.recipe(engine).runtimes for engine in self._engines):
            raise InputError(f"No engine of the matrix has {runtime} in its `runtimes`.", f"Take '{word}' out.")
        return parts

    def _modules(self, word: str) -> list[Part]:
        for lookup in (self._levels, self._gpus):
            with suppress(InputError):
                return lookup(word)
        if cores := [part for part in self._offered if part.name == word.lower()]:
            return cores
        names = [name for part in self._offered for name in (part.runtime, part.name) if name]
        near = nearest(word, names)
        hint = f"Did you mean '{near}'?" if near else "`variantkit matrix` names the parts."
        raise InputError(f"'{word}' is not a CPU level, a GPU part or a runtime.", hint)

    def _excluded(self, exclusion: Exclusion, engine: str) -> Sequence[Part]:
        """An exclusion may name parts that the lists already leave out. So narrowing a list never makes it invalid."""
        owner = _engine(exclusion.engine, self._project) if exclusion.engine else None
        parts = self._offered if exclusion.platform is None else self._on_platform(exclusion.platform)
        if exclusion.part:
            parts = _within(parts, exclusion.part, self._modules(exclusion.part))
            runtime = parts[0].runtime
            if any(map(self._is_essential, parts)):
                raise InputError(f"Every install needs '{exclusion.part}'.", "Exclude its whole platform instead.")
            if owner and runtime and runtime not in self._project.recipe(owner).runtimes:
                raise InputError(f"{owner} has no {runtime} in its `runtimes`.", "Take this entry out.")
        return parts if owner in (None, engine) else []


def _within(scope: Sequence[Part], word: str, named: Sequence[Part]) -> list[Part]:
    platforms = {part.platform for part in scope}
    if parts := [part for part in named if part.platform in platforms]:
        return parts
    others = " and ".join(dict.fromkeys(part.platform for part in named))
    raise InputError(f"'{word}' exists only on {others}.", "Take it out, or name that platform.")


def definition_of(project: Project, toolchain: str) -> ToolchainDefinition:
    if (definition := project.toolchain(toolchain)) is None:
        raise InputError("A matrix needs a defined toolchain, not this machine's.", "Use --toolchain portable.")
    return definition


def matrix_engines(project: Project, named: Sequence[str] = ()) -> list[str]:
    """The named engines, or else those of `[matrix]`. Each appears once, under its usual name."""
    return list(dict.fromkeys(map(project.engine_named, named))) or _listed_engines(project)


def _buildable_parts(project: Project, inputs: Inputs, toolchain: str) -> list[PlannedPart]:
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
    offered = _buildable_parts(project, inputs, toolchain)
    labels = _MatrixTable(project, [each.part for each in offered]).labels_for(engine)
    own = [each for each in offered if each.part.runtime in (None, *inputs.recipe.runtimes)]
    known = {
        name for name, tools in definition_of(project, toolchain).platforms.items() if tools.is_known_to_build(engine)
    }
    platforms = known.union(map(platform_name, project.variants.matrix.platforms or ()))
    kept = flattened(each for each in own if each.part.label in labels and each.part.platform in platforms)
    pages = plan_page(Planner.for_any_machine(inputs, project.variants, own[0].part.platform))
    _check_rebuilds(project, inputs.recipe, [*flattened(own), *pages])
    return [*kept, *pages] if kept else []
