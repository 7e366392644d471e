"""`variantkit run`: which launcher a word means, and the arguments that hand it a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.home.home import Home
from variantkit.launcher import launchers_named, program_names
from variantkit.model.base import nearest
from variantkit.model.recipe.localai import WORKER
from variantkit.model.release.part import SELFTEST
from variantkit.reporter import Reporter
from variantkit.system.machine import SYSTEM

_NOT_FOR_USERS = (SELFTEST, WORKER)


@dataclass(frozen=True)
class Program:
    engine: str
    launcher: Path
    name: str | None = None
    """None for the engine's default one."""


def names_to_run(home: Home) -> list[str]:
    engines = home.engines()
    programs = [name for engine in engines for name in program_names(str(home.root), engine)]
    return [*engines, *(name for name in programs if name not in _NOT_FOR_USERS)]


def _not_installed(text: str, home: Home, project: Project) -> InputError:
    for engine in project.engines():
        if text != engine and text in project.recipe(engine).programs:
            if engine in home.engines():
                return InputError(f"This install of {engine} has no {text}.", f"Try: variantkit upgrade {engine}")
            message = f"{text} is a program of {engine}, which is not installed in {home.root}."
            return InputError(message, f"Run: variantkit install {engine}")
    engine = project.engine_named(text)
    near = None if engine in project.engines() else nearest(text, names_to_run(home))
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


def model_arguments(
    program: Program, models: Sequence[str], home: Home, reporter: Reporter, *, is_offline: bool
) -> list[str]:
    from variantkit.weights.models import pull, with_models  # noqa: PLC0415 - `run` without a model must stay quick

    record = home.live(program.engine)
    engine = with_models(record.engine, record.origin.project)
    flags = engine.flags_for(program.name)
    if not flags:
        message = f"The recipe for {engine.name} does not say how {program.name or 'its program'} takes a model."
        raise InputError(message, "Pass the file after `--`, or add `model_flags` to the recipe.")
    files = pull(engine, models, reporter, count=len(flags), is_offline=is_offline)
    # Absolute, so that no name is taken for an option.
    files = [SYSTEM.plain_path(file.absolute()) for file in files]
    return [word for flag, file in zip(flags, files, strict=True) for word in (flag, str(file)) if word]
