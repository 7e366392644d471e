"""The model that an export holds: which engine it is for, and where its files go."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.install.assemble import Assembly
from variantkit.install.options import InstallRequest
from variantkit.model.recipe.models import HubFile
from variantkit.model.release.engine import Engine
from variantkit.reporter import Reporter
from variantkit.weights.models import Model, is_file, pull, with_models

FOLDER = "models"


def _engine_of(model: Model, engines: Sequence[Engine]) -> tuple[str, Model]:
    """The one that `ENGINE=MODEL` names, or that lists the name, or whose models are files of that kind."""
    name, equals, rest = str(model).partition("=")
    if isinstance(model, str) and equals and not is_file(model) and name in (each.name for each in engines):
        return name, rest
    suffix = ".gguf" if HubFile.parse(str(model)) is None and str(model).startswith("hf:") else Path(model).suffix

    def fit(engine: Engine) -> tuple[bool, bool]:
        listed = engine.models or ()
        suffixes = {PurePosixPath(file).suffix for each in listed for file in each.files}
        return any(each.name.lower() == str(model).lower() for each in listed), suffix in suffixes

    return max(engines, key=fit).name, model


def models_by_engine(models: Sequence[Model], names: Sequence[str], project: Project) -> dict[str, list[Model]]:
    described = [
        Engine.of(project.recipe(name))
        if name in project.engines()
        else Engine(name=name, version="0", revision=1, programs=())
        for name in names
    ]
    assigned = [_engine_of(model, described) for model in models]
    return {name: [model for engine, model in assigned if engine == name] for name in names}


def _with_shards(file: Path) -> list[Path]:
    shards = [file.with_name(shard.path) for shard in HubFile("", file.name).shards()]
    if missing := next((shard for shard in shards if not shard.is_file()), None):
        raise InputError(f"{file.name} is split, and {missing} is missing.", "Put all its files in one folder.")
    return shards


def add_model(stage: Assembly, models: Sequence[Model], request: InstallRequest, reporter: Reporter) -> dict[str, Path]:
    """Makes the launchers pass the model. Returns where each of its files is now, by its path in the export."""
    if not models:
        return {}
    engine = with_models(stage.plan.engine, request.origin.project)
    count, projector = len(engine.flags_for(None)) or None, engine.takes_projector
    files = pull(engine, models, reporter, count=count, with_projector=projector, is_offline=request.is_offline)
    placed = [f"{FOLDER}/{_with_shards(file)[0].name}" for file in files]
    if fault := next(filter(None, map(stage.plan.system.file_names().fault, placed)), None):
        raise InputError(f"The export cannot hold this model: {fault}.", "Rename its file.")
    if len(set(placed)) < len(placed) or not all(map(str.isprintable, placed)):
        raise InputError("The model's files need distinct names that can be printed.", "Rename them.")
    stage.update(stage.plan.model_copy(update={"engine": engine}).changing_launch(model=tuple(placed)))
    return {f"{FOLDER}/{shard.name}": shard.resolve() for file in files for shard in _with_shards(file)}
