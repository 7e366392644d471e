"""`variantkit run`."""

from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal
from variantkit.cli.quick_run import RunWords
from variantkit.errors import InputError, VariantkitError
from variantkit.system.quick_start import replace_process

USES_CACHE = False
PARSER_SETTINGS = {"allow_interspersed_args": False}
"""The parser stops at the engine's name, so that the engine's own options pass through."""


def command(
    engine: Annotated[
        str,
        typer.Argument(
            metavar="ENGINE|PROGRAM",
            help="An engine, such as whisper, or one of its programs, such as llama-cli.",
            autocompletion=options.installed_programs,
        ),
    ],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- ARGS", help="Arguments for the program. They are passed on unchanged."),
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help=f"Download this model if needed, and pass it to the program. {options.MODEL_IS}",
        ),
    ] = None,
    offline: options.Offline = False,
) -> None:
    """Start an installed engine, or any of its programs.

    This is the same as starting its launcher (run.sh, or run.exe), except that --model can download a model first.
    """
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
        replace_process(launcher, words)
    except OSError as error:
        message = f"Cannot start {launcher}: {error.strerror}."
        raise VariantkitError(message, f"Run: variantkit verify {program.engine} --repair") from None
