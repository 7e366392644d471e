"""`variantkit run`: which launcher a word means, and the model, the decoded files and the defaults that it gets."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from variantkit.config.cache_lock import using_cache
from variantkit.config.project import Project
from variantkit.config.settings import load_settings, settings_file
from variantkit.errors import InputError
from variantkit.home.home import Home
from variantkit.launcher import launchers_named, program_names
from variantkit.launcher.run_rules import RunRules, flagged
from variantkit.model.base import nearest
from variantkit.model.recipe.localai import WORKER
from variantkit.model.recipe.run import Run
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import SELFTEST
from variantkit.reporter import Reporter
from variantkit.system.machine import SYSTEM
from variantkit.weights.models import default_models, pull, runtime_of, with_models

_NOT_FOR_USERS = (SELFTEST, WORKER)


@dataclass(frozen=True)
class Program:
    engine: str
    launcher: Path
    name: str | None = None
    """None for the engine's default one."""


@dataclass(frozen=True)
class Start:
    """What the user gave."""

    words: Sequence[str]
    models: Sequence[str] = ()
    is_exact: bool = False
    """The words came after `--`."""
    is_offline: bool = False


class NotInstalledError(InputError):
    """For an engine that could be installed."""

    def __init__(self, engine: str, message: str) -> None:
        super().__init__(message, f"Run: variantkit install {engine}")
        self.engine = engine


def names_to_run(home: Home) -> list[str]:
    engines = home.engines()
    programs = [name for engine in engines for name in program_names(str(home.root), engine)]
    return [*engines, *(name for name in programs if name not in _NOT_FOR_USERS)]


def _not_installed(text: str, home: Home, project: Project) -> InputError:
    for engine in project.engines():
        if text != engine and text in project.recipe(engine).programs:
            if engine in home.engines():
                return InputError(f"This install of {engine} has no {text}.", f"Try: variantkit upgrade {engine}")
            return NotInstalledError(engine, f"{text} is a program of {engine}, which is not installed in {home.root}.")
    engine = project.engine_named(text)
    if engine in project.engines():
        return NotInstalledError(engine, f"{engine} is not installed in {home.root}.")
    near = nearest(text, names_to_run(home))
    hint = f"Did you mean '{near}'?" if near else f"Run: variantkit install {engine}"
    return InputError(f"{engine} is not installed in {home.root}.", hint)


def program_named(text: str, home: Home) -> Program:
    """An installed engine, or else a program of one."""
    launchers = {} if text in _NOT_FOR_USERS else launchers_named(text, str(home.root), home.engines())
    programs = [Program(engine, Path(path), None if engine == text else text) for engine, path in launchers.items()]
    if len(programs) > 1:
        message = f"{' and '.join(launchers)} each have a {text}."
        raise InputError(message, f"Start the one that you mean by its path, such as {programs[0].launcher}")
    if programs:
        return programs[0]
    project = Project.load()
    engine = project.engine_named(text)
    if engine not in home.engines():
        raise _not_installed(text, home, project)
    return Program(engine, home.launcher(engine))


def install_first(engine: str, home: Home, reporter: Reporter, *, is_offline: bool) -> None:
    from variantkit.install import driver  # noqa: PLC0415 - slow to import, and seldom needed
    from variantkit.install.options import InstallOptions  # noqa: PLC0415

    with using_cache(reporter):
        installed = driver.install(InstallOptions(engine, is_offline=is_offline).request(home), home, reporter)
    reporter.note(f"Installed {engine} {installed.record.engine.release}")


def _with_decoded_inputs(rules: RunRules, sample_rate: int, start: Start, reporter: Reporter) -> list[str]:
    from variantkit.manage.decoding import decoded  # noqa: PLC0415 - as above

    words, foreign = list(start.words), rules.foreign_inputs
    # An engine may skip a missing file, and would then give its outputs the names of other inputs.
    for place in rules.inputs:
        path = SYSTEM.long_path(Path(words[place]))
        if words[place] != "-" and (path.is_dir() or not path.exists()):
            raise InputError(f"There is no file {words[place]}.", "Check the name.")
    for place in foreign:
        words[place] = decoded(Path(words[place]), sample_rate, reporter, is_offline=start.is_offline)
    return [*words, *rules.output_names()] if foreign else words


def _model_files(  # noqa: PLR0913, PLR0917
    engine: Engine, program: Program, rules: RunRules, start: Start, home: Home, reporter: Reporter
) -> list[str]:
    models = start.models or (default_models(engine) if rules.wants_default_model else [])
    if not models:
        return []
    if not (count := len(engine.flags_for(program.name))):
        message = f"The recipe for {engine.name} does not say how {program.name or 'its program'} takes a model."
        raise InputError(message, "Pass the file after `--`, or add `model_flags` to the recipe.")
    with_projector, gpu = bool(rules.projector_flag), runtime_of(engine.name, home)
    try:
        files = pull(
            engine, models, reporter, count=count, with_projector=with_projector, is_offline=start.is_offline, gpu=gpu
        )
    except InputError as error:
        if start.models or engine.name not in load_settings().models:
            raise
        raise InputError(f"{settings_file()} names the default model. {error.message}", error.hint) from None
    # Absolute, so that no name is taken for an option.
    return [str(SYSTEM.plain_path(file.absolute())) for file in files]


def prepared_arguments(program: Program, start: Start, home: Home, reporter: Reporter) -> list[str]:
    """For the program's launcher. If the program will start ffmpeg, this also puts one on PATH."""
    record = home.live(program.engine) if start.models else home.find_live(program.engine)
    if record is None:  # a damaged record need not stop an engine
        return list(start.words)
    engine = with_models(record.engine, record.origin.project)
    name, run = program.name or next(iter(engine.programs), ""), engine.run or Run()
    rules = RunRules(run.model_dump(), name, start.words, is_exact=start.is_exact)
    if rules.has_stray_offline:
        start = replace(start, words=[word for word in start.words if word != "--offline"])
        rules = RunRules(run.model_dump(), name, start.words, is_exact=False)
    words, audio = list(start.words), run.programs[name].audio if name in run.programs else None
    # Before any model is downloaded, so that a bad file is reported at once.
    if audio and (rules.foreign_inputs or rules.wants_default_model):
        words = _with_decoded_inputs(rules, audio.sample_rate, start, reporter)
    if rules.wants_ffmpeg:
        from variantkit.manage.decoding import ffmpeg_program  # noqa: PLC0415 - as above

        folder = ffmpeg_program(reporter, is_offline=start.is_offline).parent
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(folder)])
    flags, files = engine.flags_for(program.name), _model_files(engine, program, rules, start, home, reporter)
    defaults = rules.defaults(next(iter(flags), None), next(iter(files), None))
    return [*flagged([*flags, rules.projector_flag or ""], files), *defaults, *words]
