"""From what --model takes (a file, a listed name, or a place on the hub) to files on this machine."""

import re
from collections.abc import Sequence
from pathlib import Path

from variantkit.config.project import Project
from variantkit.config.settings import load_settings, settings_file
from variantkit.errors import InputError
from variantkit.home.home import Home
from variantkit.model.base import nearest
from variantkit.model.recipe.models import HUB_PREFIX, HubFile, HubQuant
from variantkit.model.release.engine import Engine
from variantkit.reporter import Reporter
from variantkit.system.files import user_path
from variantkit.system.machine import SYSTEM

Model = str | Path
"""A path is always a file. Text is one too, if there is such a file."""
NO_MODEL = "none"
_HUB_FORMS = "hf:OWNER/REPO/FILE or hf:OWNER/REPO[:QUANT]"
_REPOSITORY_PAGE = re.compile(r"(?:(?:https://)?(?:huggingface|hf)\.co/)?(\w[\w.-]*/[\w.-]+(?::[\w.-]+)?)")
_FILE_PAGE = re.compile(r"https://(?:huggingface\.co|hf\.co)/([^/]+/[^/]+)/(?:blob|resolve)/([^/]+)/([^?#]+).*")


def with_models(engine: Engine, project_directory: str | None) -> Engine:
    """If a stored release lists no models or has no `[run]` table, takes them from the engine's recipe."""
    directory = Path(project_directory) if project_directory else None
    for place in [directory, None] if directory and directory.is_dir() else [None]:
        if not (engine.lists_models and engine.run) and engine.name in (project := Project.load(place)).engines():
            engine = engine.completed_by(Engine.of(project.recipe(engine.name)))
    return engine


def default_models(engine: Engine) -> list[Model]:
    """The config's, or else the recipe's."""
    chosen = load_settings().models.get(engine.name, engine.run.model if engine.run else None) or NO_MODEL
    texts = [chosen] if isinstance(chosen, str) else chosen
    beside = {text: settings_file().parent / user_path(text) for text in texts if text != NO_MODEL}
    return [path if is_file(path) else text for text, path in beside.items()]


def runtime_of(engine: str, home: Home) -> str:
    """The GPU runtime that a model will be used with: `none`, or `auto` if that is not known yet."""
    live = home.find_live(engine)
    return (live.gpu and live.gpu.runtime) or "none" if live else "auto"


def described_engine(text: str, home: Home, project_directory: Path | None) -> Engine:
    """The installed engine. If it is not installed, or a project is named, it comes from the recipe."""
    project = Project.load(project_directory)
    name = text if text in home.engines() else project.engine_named(text)
    live = None if project_directory else home.find_live(name)
    return with_models(live.engine, live.origin.project) if live else Engine.of(project.recipe(name))


def _on_the_hub(text: str) -> HubFile | HubQuant:
    if found := HubFile.parse(text) or HubQuant.parse(text):
        return found
    raise InputError(f"'{text}' does not name a model on the hub.", f"Write it as {_HUB_FORMS}.")


def _unknown(engine: Engine, model: Model) -> InputError:
    names, text = [listed.name for listed in engine.models or ()], str(model)
    if page := _FILE_PAGE.fullmatch(text):
        hint = f"Write it as {HubFile(page[1], page[3], page[2])}"
    elif (page := _REPOSITORY_PAGE.fullmatch(text)) and not text.endswith((".gguf", ".bin")):
        hint = f"If it is on the hub, write it as {HUB_PREFIX}{page[1]}"
    elif near := nearest(text, names):
        hint = f"Did you mean '{near}'? `variantkit pull {engine.name}` lists the names."
    else:
        by_name = f", a name ({', '.join(names)})" if names else ""
        hint = f"Give a file{by_name} or {_HUB_FORMS}."
    is_like_name = isinstance(model, str) and names and "/" not in text
    unlisted = f", and {engine.name} lists no such name" if is_like_name else ""
    return InputError(f"There is no model file {text}{unlisted}.", hint)


def is_file(model: Model) -> bool:
    try:
        return SYSTEM.long_path(Path(model)).is_file()
    except (OSError, ValueError):  # a name that is too long
        return False


def _sources_of(engine: Engine, model: Model) -> Sequence[Path | str]:
    """Files on this machine, and `hf:` texts."""
    if is_file(model):
        return [SYSTEM.long_path(Path(model))]
    if isinstance(model, str) and model.startswith(HUB_PREFIX):
        return [model]
    for listed in engine.models or ():
        if isinstance(model, str) and listed.name.lower() == model.lower():
            return listed.files
    raise _unknown(engine, model)


def _fetch(
    texts: Sequence[str], reporter: Reporter, *, with_projector: bool, is_offline: bool, gpu: str
) -> dict[str, list[Path]]:
    from variantkit.weights import hub  # noqa: PLC0415 - only a model from the hub needs its library
    from variantkit.weights.hub_cache import HubCache  # noqa: PLC0415

    meant = {}
    for text, named in {text: _on_the_hub(text) for text in texts}.items():
        files = [named] if isinstance(named, HubFile) else hub.files_meant_by(named, reporter, is_offline=is_offline)
        meant[text] = files if with_projector else files[:1]
    paths = hub.fetch([file for files in meant.values() for file in files], reporter, is_offline=is_offline, gpu=gpu)
    for text, files in meant.items():
        HubCache(files[0].repository).note_ready(text, files, with_projector=with_projector)
    return {text: [paths[file] for file in files] for text, files in meant.items()}


def pull(  # noqa: PLR0913
    engine: Engine,
    models: Sequence[Model],
    reporter: Reporter,
    *,
    count: int | None = None,
    with_projector: bool = False,
    is_offline: bool = False,
    gpu: str = "auto",
) -> list[Path]:
    """Every name is checked before anything is downloaded, and so is the `count` of files that the caller needs.

    `with_projector` adds one more file, if the model is given by its quantisation and has a vision projector.
    """
    sources = [source for model in models for source in _sources_of(engine, model)]
    if count not in (None, len(sources)):
        message = f"{engine.name} takes {count} model file{'' if count == 1 else 's'}, not {len(sources)}."
        raise InputError(message, "Give --model once for each, or once with a name that stands for them all.")
    texts = [source for source in sources if isinstance(source, str)]
    fetched = _fetch(texts, reporter, with_projector=with_projector, is_offline=is_offline, gpu=gpu) if texts else {}
    return [file for source in sources for file in ([source] if isinstance(source, Path) else fetched[source])]


def pull_for_user(engine: Engine, model: Model, home: Home, reporter: Reporter, *, is_offline: bool) -> list[Path]:
    """`variantkit pull`."""
    gpu, with_projector = runtime_of(engine.name, home), engine.takes_projector
    files = pull(engine, [model], reporter, with_projector=with_projector, is_offline=is_offline, gpu=gpu)
    return [file.absolute() for file in files]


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
