"""The parser. It loads a command's file only when that command is run or listed."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from copy import copy
from importlib import import_module
from types import ModuleType
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from variantkit.cli.output import Terminal, show
from variantkit.errors import InputError

# ruff: noqa: ANN401 - typer keeps the types of its contexts and parameters private

PANELS = {
    "Installed engines": (
        *("install", "run", "list", "pull", "models", "link", "unlink"),
        *("upgrade", "tune", "rollback", "verify", "remove", "gc"),
    ),
    "Finding out": ("detect", "select", "show", "recipe", "schema", "audit", "doctor"),
    "Building": ("build", "pack", "toolchain", "rehearse", "export"),
    "Publishing": ("matrix", "bump", "publish", "mirror", "promote", "yank", "prune"),
}
"""Every command, under its heading in the help. Each is a file in commands/."""
_PANEL_OF = {name: panel for panel, names in PANELS.items() for name in names}


def _file_of(command: str | None) -> ModuleType:
    return import_module(f"variantkit.cli.commands.{command}")


def _without_types_of_flags(parameters: list[Any]) -> list[Any]:
    """The help would show `<bool>` after each, as if it took a value."""
    for option in parameters:
        if isinstance(option, TyperOption) and option.is_flag:
            option.metavar = ""
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_of_flags(super().get_params(ctx))

    def invoke(self, ctx: Any) -> Any:
        """Keeps `gc` from clearing the cache while the command runs."""
        from variantkit.config.cache_lock import using_cache

        with using_cache(Terminal()) if getattr(_file_of(self.name), "USES_CACHE", True) else nullcontext():
            return super().invoke(ctx)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuses two values for an option that takes one. Typer would silently use the last."""
        collecting = copy(self)
        collecting.params = list(map(copy, self.params))
        options = [each for each in collecting.params if isinstance(each, TyperOption)]
        single = [option for option in options if not option.multiple and not option.is_flag]
        for option in single:
            option.multiple = True
        given = collecting.make_parser(ctx).parse_args(args=list(args))[0]
        for option in single:
            values = given.get(option.name or "")
            if isinstance(values, list) and len(set(values)) > 1 and not ctx.resilient_parsing:
                raise InputError(
                    f"`{self.name}` takes one {option.opts[0]}, and was given {' and '.join(values)}.",
                    "Give one of them, or run it once for each.",
                )
        return super().parse_args(ctx, args)


class _LazyCommands(Mapping[str, Any]):
    """Builds a command's parser when it is looked up. Building all of them would slow every start."""

    def __getitem__(self, name: str) -> Any:
        panel = _PANEL_OF[name]
        file, alone = _file_of(name), typer.Typer(add_completion=False)
        settings = getattr(file, "PARSER_SETTINGS", None)
        # Typer would keep the docstring's line breaks, whatever the terminal's width.
        text = "\n\n".join(" ".join(paragraph.split()) for paragraph in (file.command.__doc__ or "").split("\n\n"))
        alone.command(name, cls=_Command, help=text, rich_help_panel=panel, context_settings=settings)(file.command)
        return typer.main.get_command(alone)

    def __iter__(self) -> Iterator[str]:
        return iter(_PANEL_OF)

    def __len__(self) -> int:
        return len(_PANEL_OF)


class _Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _LazyCommands()  # type: ignore[assignment]

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_of_flags(super().get_params(ctx))


app = typer.Typer(
    cls=_Commands,
    help="Install the build of llama.cpp, whisper.cpp or qwentts.cpp that runs on this machine.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"variantkit {version('variantkit')}")
        raise typer.Exit


@app.callback()
def _common(
    _version: Annotated[
        bool, typer.Option("--version", help="Print variantkit's version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass
