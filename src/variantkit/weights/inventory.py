"""`variantkit models`: the models in the hub's cache, and the deleting of those that variantkit put there."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.home.home import Home
from variantkit.model.base import nearest
from variantkit.model.recipe.models import DEFAULT_REVISION, HubFile, HubQuant
from variantkit.model.release.engine import Engine
from variantkit.system.files import disk_bytes
from variantkit.system.machine import SYSTEM
from variantkit.weights import quants
from variantkit.weights.hub_cache import HubCache


@dataclass(frozen=True)
class LocalModel:
    file: HubFile
    """As --model takes it."""
    copies: tuple[HubFile, ...]
    """At each commit that it stands for. One file may be at several."""
    names: tuple[str, ...]
    """Such as `whisper base`, for each listed model that it is a file of."""

    @property
    def _cache(self) -> HubCache:
        return HubCache(self.file.repository)

    @property
    def path(self) -> Path:
        return SYSTEM.plain_path(self._cache.path(self.copies[0]))

    @property
    def paths(self) -> list[Path]:
        return [self._cache.path(shard).resolve() for copy in self.copies for shard in copy.shards()]

    @property
    def bytes(self) -> int:
        return disk_bytes(self.paths)

    @property
    def is_own(self) -> bool:
        """Whether variantkit pulled it."""
        return any(map(self._cache.was_pulled, self.copies))

    def to_json(self) -> dict[str, object]:
        facts = {"model": str(self.file), "names": list(self.names), "bytes": self.bytes}
        return facts | {"path": str(self.path), "pulled_by_variantkit": self.is_own}


@dataclass
class Removed:
    files: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """Files of the model that another model needs, or that another program downloaded."""
    bytes: int = 0


def _listed(home: Home, project: Project) -> dict[str, tuple[str, ...]]:
    """The files of each `ENGINE NAME`."""
    engines = [Engine.of(project.recipe(name)) for name in project.engines()]
    engines += [record.engine for record in map(home.find_live, home.engines()) if record]
    return {f"{engine.name} {model.name}": model.files for engine in engines for model in engine.models or ()}


def _models_in(cache: HubCache, listed: dict[str, tuple[str, ...]]) -> Iterator[LocalModel]:
    copies: dict[HubFile, list[HubFile]] = {}
    for copy in cache.files():
        if copy.name.endswith(".gguf") or copy.name.startswith("ggml-") or cache.is_checked(copy):
            current = cache.find(copy.at(DEFAULT_REVISION))
            is_current = current is not None and cache.path(copy).samefile(cache.path(current))
            copies.setdefault(copy.at(DEFAULT_REVISION) if is_current else copy, []).append(copy)
    for file, found in copies.items():
        yield LocalModel(file, tuple(found), tuple(name for name, files in listed.items() if str(file) in files))


def local_models(home: Home, project: Project) -> list[LocalModel]:
    listed = _listed(home, project)
    return [model for cache in HubCache.of_every_repository() for model in _models_in(cache, listed)]


def _of_quant(wanted: HubQuant, here: list[LocalModel]) -> list[LocalModel]:
    own = [model for model in here if model.file.repository == wanted.repository]
    paths = HubCache(wanted.repository).choice(wanted)
    if own and not paths:
        paths = [quants.model_among([model.file.path for model in own], wanted)]
    return [model for model in own if model.file.path in paths]


def _meant_by(text: str, here: list[LocalModel]) -> list[LocalModel]:
    if wanted := HubQuant.parse(text):
        return _of_quant(wanted, here)
    if file := HubFile.parse(text):
        return [model for model in here if file.shards()[0] in (model.file, *model.copies)]
    names = {name for model in here for name in model.names if text.lower() in (name.lower(), name.lower().split()[1])}
    if len(names) > 1:
        raise InputError(f"Several engines have a model {text}.", f"Write '{min(names)}', for example.")
    return [model for model in here if names & set(model.names) or str(model.path) == text]


def _is_needed(model: LocalModel, going: list[LocalModel], here: list[LocalModel]) -> bool:
    """Whether a model that stays has this file as its codec or its projector."""
    staying = [each for each in here if each not in going and each.file.repository == model.file.repository]
    if quants.is_projector(model.file.path):
        return any(not quants.is_projector(each.file.path) for each in staying)
    return any(set(model.names) & set(each.names) for each in staying)


def remove(text: str, home: Home, project: Project) -> Removed:
    here = local_models(home, project)
    going, removed = _meant_by(text, here), Removed()
    if not going:
        near = nearest(text, (name for each in here for name in (str(each.file), *(n.split()[1] for n in each.names))))
        raise InputError(f"No model {text} is here.", f"Did you mean '{near}'?" if near else "Run: variantkit models")
    if not any(model.is_own for model in going):
        hint = f"To delete all of that repository's files: hf cache rm model/{going[0].file.repository}"
        raise InputError(f"variantkit has no record that it downloaded {text}, so it leaves it alone.", hint)
    for model in going:
        if not model.is_own or (len(going) > 1 and _is_needed(model, going, here)):
            removed.kept.append(str(model.file))
            continue
        cache = HubCache(model.file.repository)
        removed.bytes += sum(cache.delete(shard) for copy in model.copies for shard in copy.shards())
        removed.files.append(str(model.file))
    return removed
