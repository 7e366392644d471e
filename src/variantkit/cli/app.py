"""Every command, and its place in the help."""

import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from variantkit.cli import (
    building,
    curating,
    diagnosing,
    exporting,
    inspecting,
    installing,
    maintaining,
    planning,
    releasing,
    upgrading,
    using,
)
from variantkit.cli.command import Commands, StrictCommand
from variantkit.cli.output import show

app = typer.Typer(
    cls=Commands,
    help="Install the build of llama.cpp, whisper.cpp or qwentts.cpp that runs on this machine.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_INSTALLED = "Installed engines"
app.command(cls=StrictCommand, rich_help_panel=_INSTALLED)(installing.install)
app.command(cls=StrictCommand, rich_help_panel=_INSTALLED, context_settings={"allow_interspersed_args": False})(
    using.run
)
app.command("list", cls=StrictCommand, rich_help_panel=_INSTALLED)(maintaining.list_engines)
_PANELS: dict[str, Sequence[Callable[..., object]]] = {
    _INSTALLED: (
        *using.COMMANDS,
        *upgrading.COMMANDS,
        maintaining.rollback,
        maintaining.verify,
        maintaining.remove,
        maintaining.gc,
    ),
    "Finding out": (*inspecting.COMMANDS, *diagnosing.COMMANDS),
    "Building": (*building.COMMANDS, *exporting.COMMANDS),
    "Publishing": (*planning.COMMANDS, *releasing.COMMANDS, *curating.COMMANDS),
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(cls=StrictCommand, rich_help_panel=_panel)(_command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"variantkit {version('variantkit')}")
        raise typer.Exit


@app.callback()
def _common(
    _version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def _keep_only(name: str) -> None:
    """Typer would build every command's parser, which is time lost before each command."""
    named = [each for each in app.registered_commands if (each.name or getattr(each.callback, "__name__", "")) == name]
    app.registered_commands = named or app.registered_commands


def run_command() -> None:
    _keep_only("".join(sys.argv[1:2]))
    app(prog_name="variantkit")
