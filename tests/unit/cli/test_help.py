"""The manual's reference pages are generated from the help and the API's docstrings."""

import inspect
import pkgutil

import pytest
import typer
from typer.testing import CliRunner

from variantkit import api
from variantkit.cli import commands
from variantkit.cli.app import PANELS, app

NAMES = [name for names in PANELS.values() for name in names]
FUNCTIONS = [getattr(api, name) for name in api.__all__ if name.islower()]
FUNCTIONS += [method for name, method in vars(api.Reporter).items() if not name.startswith("_")]


def test_every_file_is_a_command_in_the_help():
    assert sorted(NAMES) == sorted(module.name for module in pkgutil.iter_modules(commands.__path__))
    shown = CliRunner().invoke(app, ["--help"]).output.split()
    assert set(NAMES) <= set(shown)


@pytest.mark.parametrize("name", NAMES)
def test_every_command_and_option_has_help(name):
    command = typer.main.get_command(app).commands[name]
    assert command.help
    assert [each.name for each in command.params if not each.help] == []


def test_a_slip_gets_the_nearest_command():
    assert "'install'" in CliRunner().invoke(app, ["instal"]).output


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_the_api_explains_every_argument(function):
    names = inspect.signature(function).parameters.keys() - {"self"}
    assert {
        name for name in names if f" {name}: " not in function.__doc__ and f"`{name}`" not in function.__doc__
    } == set()
