"""Which parts each name in `[matrix]` means. A name that means none is a mistake."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from variantkit.config.project import Project
from variantkit.config.reader import Location
from variantkit.errors import InputError
from variantkit.model.base import nearest, suggest
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.policy.variants import Exclusion
from variantkit.model.release.part import Part
from variantkit.model.spelling import platform_name


class _Faults(dict[Location, str]):
    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Notes a mistake and goes on, so that all are reported together."""
        try:
            yield
        except InputError as error:
            self["matrix", *place] = f"{error.message} {error.hint}".strip()


def _engine(word: str, project: Project) -> str:
    engine = project.engine_named(word)
    if engine not in project.engines():
        raise InputError(f"There is no recipe for '{word}'.", suggest(word, project.engines()))
    return engine


def listed_engines(project: Project) -> list[str]:
    known, faults = project.engines(), _Faults()
    engines = []
    for place, word in enumerate(project.variants.matrix.engines or known):
        with faults.at("engines", place):
            engines.append(word if word in known else _engine(word, project))
    if faults:
        raise project.variants_faults(faults)
    return list(dict.fromkeys(engines))


class MatrixNames:
    def __init__(self, project: Project, offered: Sequence[Part]) -> None:
        """`offered` are the cores and modules that the toolchain can build, of every runtime."""
        self._project, self._variants, self._offered = project, project.variants, offered
        self._engines = listed_engines(project)
        self._faults = _Faults()

    def labels_for(self, engine: str) -> set[str]:
        """Of the offered parts that the table keeps for this engine."""
        matrix = self._variants.matrix
        parts = self._on_listed_platforms()
        kept = [part for part in parts if self._is_essential(part)]
        # With a platform misspelt, the names that only it has would look wrong too.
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
        """It may name what the lists leave out already, so that to narrow them for a while breaks nothing."""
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
