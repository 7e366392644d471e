"""Commands for using an engine: run, pull, link, unlink."""

from pathlib import Path
from typing import Annotated, Any

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, say, show, show_json, show_paths, show_table
from variantkit.cli.quick_run import become
from variantkit.cli.run_words import RunWords
from variantkit.errors import InputError, VariantkitError


def run(
    engine: Annotated[
        str,
        typer.Argument(
            metavar="ENGINE|PROGRAM", help="Such as whisper or llama-cli.", autocompletion=options.installed_programs
        ),
    ],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="-- ARGS", help="Passed on unchanged.")] = None,
    models: Annotated[
        list[str] | None, typer.Option("--model", metavar="MODEL", help=f"Pull this and pass it. {options.MODEL_IS}")
    ] = None,
    offline: options.Offline = False,
) -> None:
    """Start an engine, as its run.sh does, or any installed program."""
    from variantkit.home.home import Home
    from variantkit.manage import run

    home, given = Home.default(), RunWords.read(arguments or [])
    if given.lacks_model:
        raise InputError("--model needs a value.", "Give a file, a listed name or hf:OWNER/REPO/FILE.")
    program = run.program_named(engine, home)
    words, wanted = given.passed_on, [*(models or []), *given.models]
    if wanted:
        is_offline = offline or given.is_offline
        words = [*run.model_arguments(program, wanted, home, Terminal(), is_offline=is_offline), *words]
    launcher = str(program.launcher)
    try:
        become(launcher, words)
    except OSError as error:
        message = f"Cannot start {launcher}: {error.strerror}."
        raise VariantkitError(message, f"Run: variantkit verify {program.engine} --repair") from None


def pull(
    engine: options.Engine,
    model: Annotated[
        str | None, typer.Argument(metavar="MODEL", help=f"{options.MODEL_IS} With none, the names are listed.")
    ] = None,
    project: options.ProjectDirectory = None,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Download a model and print its path, or list the models that an engine knows by name."""
    from variantkit.home.home import Home
    from variantkit.weights import models

    described = models.described_engine(engine, Home.default(), project)
    if model is not None:
        files = [file.absolute() for file in models.pull(described, [model], Terminal(), is_offline=offline)]
        if as_json:
            show_json({"engine": described.name, "model": model, "files": list(map(str, files))})
        else:
            show_paths(files)
        return
    listed: list[dict[str, Any]] = [
        each.model_dump() | {"pulled": models.is_pulled(each.files)} for each in described.models or ()
    ]
    if as_json:
        show_json(listed)
    elif listed:
        rows = [(each["name"], "yes" if each["pulled"] else "no", each["description"]) for each in listed]
        show_table([("MODEL", "PULLED", "DESCRIPTION"), *rows])
    else:
        say(f"{described.name} lists no models. Name one as hf:OWNER/REPO/FILE.")


def link(
    engine: options.Engine,
    directory: Annotated[
        Path | None, typer.Option("--dir", metavar="DIR", help="Where to put the links: ~/.local/bin by default.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Put an engine's programs on PATH. The links follow upgrades, and replace nothing."""
    from variantkit.home.home import Home
    from variantkit.manage import link

    home = Home.default()
    linked = link.link(home.engine_named(engine), directory, home, Terminal())
    if as_json:
        show_json({"directory": str(linked.directory), "linked": linked.programs, "taken": linked.taken})
    else:
        show(f"Linked into {linked.directory}: {', '.join(linked.programs)}")


def unlink(engine: options.Engine, as_json: options.Json = False) -> None:
    """Take away the links that `link` made, wherever they are."""
    from variantkit.home.home import Home
    from variantkit.manage import link

    home = Home.default()
    name = home.engine_named(engine)
    removed = link.unlink(name, home, Terminal())
    if as_json:
        show_json({"unlinked": list(map(str, removed))})
        return
    for path in removed:
        show(f"Removed {path}")
    if not removed:
        say(f"{name} has no links that `variantkit link` made.")


COMMANDS = (pull, link, unlink)
