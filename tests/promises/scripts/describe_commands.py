"""Prints the commands and parameters of the variantkit that this Python has, for `compare.lost_surface`."""

import json
import runpy
import sys
from unittest import mock

import typer


def started_app():
    """Caught as it starts, so that it does not matter which module defines it."""
    with (
        mock.patch.object(typer.Typer, "__call__", autospec=True, side_effect=SystemExit) as start,
        mock.patch.object(sys, "argv", ["variantkit", "--help"]),
    ):
        try:
            runpy.run_module("variantkit", run_name="__main__")
        except SystemExit:
            return start.call_args.args[0]


def spellings(parameters):
    """Each way to give a parameter. A positional one is known by its place, since users never type its name."""
    arguments = [each for each in parameters if each.param_type_name == "argument"]
    for place, argument in enumerate(arguments, 1):
        yield f"argument {place}", argument
    for option in (each for each in parameters if each.param_type_name == "option"):
        for flag in (*option.opts, *option.secondary_opts):
            yield flag, option


def traits(parameter):
    yield "takes no value" if getattr(parameter, "is_flag", False) else "takes a value"
    if parameter.multiple or parameter.nargs == -1:
        yield "repeats"


def describe(name, command, parent, surface):
    context = command.context_class(command, parent=parent, **command.context_settings)
    named = dict(spellings(command.get_params(context)))
    surface["offers"] += [name, *(f"{name} {each} {trait}" for each in named for trait in traits(named[each]))]
    # By its first spelling, so that a required option may gain a short one.
    required = [each for each in named if named[each].required]
    surface["demands"][name] = [each for each in required if each[0] != "-" or each == named[each].opts[0]]
    for child in command.list_commands(context) if hasattr(command, "list_commands") else ():
        describe(f"{name} {child}", command.get_command(context, child), context, surface)
    return surface


print(json.dumps(describe("variantkit", typer.main.get_command(started_app()), None, {"offers": [], "demands": {}})))
