"""From what --model takes (a file, a listed name or `hf:OWNER/REPO/FILE`) to files on this machine."""

import re
from collections.abc import Sequence
from pathlib import Path

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.home.home import Home
from variantkit.model.base import nearest
from variantkit.model.recipe.models import HUB_PREFIX, HubFile
from variantkit.model.release.engine import Engine
from variantkit.reporter import Reporter
from variantkit.system.machine import SYSTEM

Model = str | Path
"""A path is always a file. Text is one too, if there is such a file."""
_FILE_PAGE = re.compile(r"https://(?:huggingface\.co|hf\.co)/([^/]+/[^/]+)/(?:blob|resolve)/([^/]+)/([^?#]+).*")


def with_models(engine: Engine, project_directory: str | None) -> Engine:
    """If a stored release lists no models, takes them from the engine's recipe."""
    if engine.lists_models:
        return engine
    directory = Path(project_directory) if project_directory else None
    for project in map(Project.load, [directory, None] if directory and directory.is_dir() else [None]):
        if engine.name in project.engines():
            described = Engine.of(project.recipe(engine.name))
            if described.lists_models:
                return engine.with_models_of(described)
    return engine


def described_engine(text: str, home: Home, project_directory: Path | None) -> Engine:
    """The installed engine. If it is not installed, or a project is named, it comes from the recipe."""
    project = Project.load(project_directory)
    name = text if text in home.engines() else project.engine_named(text)
    live = None if project_directory else home.find_live(name)
    return with_models(live.engine, live.origin.project) if live else Engine.of(project.recipe(name))


def _hub_file(text: str) -> HubFile:
    if file := HubFile.parse(text):
        return file
    raise InputError(f"'{text}' does not name a file on the hub.", "Write it as hf:OWNER/REPO/FILE.")


def _unknown(engine: Engine, model: Model) -> InputError:
    names, text = [listed.name for listed in engine.models or ()], str(model)
    if page := _FILE_PAGE.fullmatch(text):
        hint = f"Write it as {HubFile(page[1], page[3], page[2])}"
    elif near := nearest(text, names):
        hint = f"Did you mean '{near}'? `variantkit pull {engine.name}` lists the names."
    else:
        by_name = f", a name ({', '.join(names)})" if names else ""
        hint = f"Give a file{by_name} or hf:OWNER/REPO/FILE."
    is_like_name = isinstance(model, str) and names and "/" not in text
    unlisted = f", and {engine.name} lists no such name" if is_like_name else ""
    return InputError(f"There is no model file {text}{unlisted}.", hint)


def is_file(model: Model) -> bool:
    try:
        return SYSTEM.long_path(Path(model)).is_file()
    except (OSError, ValueError):  # a name that is too long
        return False


def _files_of(engine: Engine, model: Model) -> Sequence[Path | HubFile]:
    if is_file(model):
        return [SYSTEM.long_path(Path(model))]
    if isinstance(model, str) and model.startswith(HUB_PREFIX):
        return [_hub_file(model)]
    for listed in engine.models or ():
        if isinstance(model, str) and listed.name.lower() == model.lower():
            return list(map(_hub_file, listed.files))
    raise _unknown(engine, model)


def pull(
    engine: Engine, models: Sequence[Model], reporter: Reporter, *, count: int | None = None, is_offline: bool = False
) -> list[Path]:
    """Every name is checked before anything is downloaded, and so is the `count` of files that the caller needs."""
    files = [file for model in models for file in _files_of(engine, model)]
    if count not in (None, len(files)):
        message = f"{engine.name} takes {count} model file{'' if count == 1 else 's'}, not {len(files)}."
        raise InputError(message, "Give --model once for each, or once with a name that stands for them all.")
    return [file if isinstance(file, Path) else _fetch(file, reporter, is_offline=is_offline) for file in files]


def _fetch(file: HubFile, reporter: Reporter, *, is_offline: bool) -> Path:
    from variantkit.weights import hub  # noqa: PLC0415 - only a model from the hub needs its library

    return hub.fetch(file, reporter, is_offline=is_offline)


def pull_for_test(
    engine: Engine, project: str | None, models: Sequence[Model], reporter: Reporter, *, is_offline: bool = False
) -> list[Path]:
    """The files for the recipe's short run, in `install`, `verify` and `tune`."""
    if not models:
        return []
    if engine.inference is None:
        raise InputError(f"The recipe for {engine.name} has no [inference] table.", "Leave --model out, or add one.")
    described = engine if all(map(is_file, models)) else with_models(engine, project)
    return pull(described, models, reporter, count=engine.inference.model_count, is_offline=is_offline)


def is_pulled(files: Sequence[str]) -> bool:
    from variantkit.weights import hub  # noqa: PLC0415 - as above

    return all(file and hub.is_cached(file) for file in map(HubFile.parse, files))
