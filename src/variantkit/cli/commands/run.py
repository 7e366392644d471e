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
        typer.Argument(metavar="[--] ARGS", help="Files and arguments for the program."),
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
    """Start an engine, or any of its programs.

    This starts its launcher (run.sh, or run.exe). First it downloads the model that you name, or the default one if
    the program needs one, and decodes any recording that the program cannot read. Try: variantkit run whisper memo.m4a
    """
    from variantkit.home.home import Home
    from variantkit.manage import run

    home, terminal, given = Home.default(), Terminal(), RunWords.read(arguments or [])
    if given.lacks_model:
        raise InputError("--model needs a value.", options.MODEL_IS)
    is_offline = offline or given.is_offline
    try:
        program = run.program_named(engine, home)
    except run.NotInstalledError as missing:
        if not terminal.can_ask or not terminal.confirm(f"{missing.engine} is not installed. Install it now?"):
            raise
        run.install_first(missing.engine, home, terminal, is_offline=is_offline)
        program = run.program_named(engine, home)
    start = run.Start(given.passed_on, [*(models or []), *given.models], given.is_exact, is_offline)
    words = run.prepared_arguments(program, start, home, terminal)
    launcher = str(program.launcher)
    try:
        replace_process(launcher, words)
    except OSError as error:
        message = f"Cannot start {launcher}: {error.strerror}."
        raise VariantkitError(message, f"Run: variantkit verify {program.engine} --repair") from None
