"""Writes docs/commands.md and docs/python-api.md from the code. A unit test fails when they are stale."""
# ruff: noqa: INP001, TID251, ANN401

import ast
import inspect
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import typer.main

from variantkit import api
from variantkit.cli.app import app

NOTICE = "<!-- Written by `python docs/generate.py`. Change the code, not this page. -->"
SECTIONS = {"Args:": "Argument", "Raises:": "Raises"}
SOURCES = (
    "`--from` says where the parts come from, and is `source=` in Python. "
    "`--source` names another source tree to compile, and is `engine_source=` in Python."
)


def _prose(text: str) -> str:
    """Keeps Markdown from reading help text as markup, except in its code spans."""
    return re.sub(r"(`[^`]*`)|([<*\[])", lambda match: match[1] or f"\\{match[2]}", inspect.cleandoc(text))


def _table(heading: str, rows: list[tuple[str, str]]) -> str:
    lines = [f"| {heading} | Meaning |", "|---|---|"]
    for row in rows:
        name, meaning = (" ".join(cell.split()).replace("|", "\\|") for cell in row)
        lines.append(f"| `{name}` | {_prose(meaning)} |")
    return "\n".join(lines)


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {parameter.metavar or 'VALUE'}"


def _options(parameters: list[Any]) -> str:
    rows = []
    for each in parameters:
        default = f" Default: `{getattr(each.default, 'value', each.default)}`." if each.default else ""
        rows.append((_spelling(each), f"{each.help or ''}{default}"))
    return _table("Argument or option", rows)


def _commands() -> Iterator[str]:
    root: Any = typer.main.get_command(app)
    visible = [command for command in root.commands.values() if not command.hidden]
    panels = [(panel, list(group)) for panel, group in groupby(visible, lambda each: each.rich_help_panel)]
    yield from ("# Commands", NOTICE, SOURCES, "[Settings](settings.md) has the variables and the exit statuses.")
    yield "\n".join(
        f"- **{panel}:** " + ", ".join(f"[{each.name}](#{each.name})" for each in group) for panel, group in panels
    )
    yield _options(root.params)
    for panel, group in panels:
        yield f"## {panel}"
        for command in group:
            parameters = [each for each in command.params if not each.hidden]
            needed = [_spelling(each) for each in parameters if each.required or each.param_type_name == "argument"]
            yield from (f"### {command.name}", f"`{' '.join(['variantkit', command.name, *needed])}`")
            yield from (_prose(command.help), _options(parameters))


def _signature(function: ast.FunctionDef) -> str:
    return f"{function.name}({ast.unparse(function.args)}) -> {ast.unparse(function.returns or ast.Constant(None))}"


def _members(definition: ast.ClassDef) -> Iterator[tuple[str, str]]:
    """Fields, with the docstring that follows each, and methods."""
    for member, after in zip(definition.body, [*definition.body[1:], None], strict=True):
        match member, after:
            case ast.AnnAssign(), ast.Expr(value=ast.Constant(value=str(text))):
                yield f"{ast.unparse(member.target)}: {ast.unparse(member.annotation)}", text
            case ast.AnnAssign(), _:
                yield f"{ast.unparse(member.target)}: {ast.unparse(member.annotation)}", ""
            case ast.FunctionDef(decorator_list=[ast.Name(id="classmethod")]), _:
                continue  # only variantkit makes these values
            case ast.FunctionDef(decorator_list=[ast.Name(id="property")], returns=ast.expr() as result), _:
                yield f"{member.name}: {ast.unparse(result)}", ast.get_docstring(member) or ""
            case ast.FunctionDef(), _:
                yield re.sub(r"\(self(, )?", "(", _signature(member)), ast.get_docstring(member) or ""


def _docstring(text: str) -> Iterator[str]:
    """A section such as `Args:` becomes a table."""
    for paragraph in text.split("\n\n"):
        title, _, body = paragraph.partition("\n")
        if title in SECTIONS:
            yield _table(SECTIONS[title], re.findall(r"(?m)^    (\w+): (.*(?:\n {8}.*)*)", body))
        else:
            yield _prose(paragraph)


def _describe(name: str) -> Iterator[str]:
    (definition,) = ast.parse(inspect.getsource(getattr(api, name))).body
    yield f"### {name}"
    if isinstance(definition, ast.FunctionDef):
        # One parameter to a line, as in the source.
        source = inspect.getsource(getattr(api, name)).splitlines()[: definition.body[0].lineno - 1]
        yield "\n".join(["```python", *source]) + " ...\n```"
        yield from _docstring(ast.get_docstring(definition) or "")
    elif isinstance(definition, ast.ClassDef):
        bases = [base for base in map(ast.unparse, definition.bases) if base in api.__all__]
        yield from (f"A subclass of `{base}`." for base in bases)
        yield _prose(ast.get_docstring(definition) or "")
        if members := [member for member in _members(definition) if not member[0].startswith("_")]:
            yield _table("Member", members)


def _python_api() -> Iterator[str]:
    yield from ("# Python API", NOTICE, _prose(api.__doc__ or ""))
    yield "Only `variantkit.api` is public. A type that has no section here is internal, and may change."
    yield from (SOURCES, "[Use an engine from your program](how-to/embed.md) has an example.")
    for title, is_of_kind in (("Functions", inspect.isfunction), ("Classes", inspect.isclass)):
        yield f"## {title}"
        for name in api.__all__:
            if is_of_kind(getattr(api, name)):
                yield from _describe(name)


def pages() -> dict[str, str]:
    """The text of each generated page, by its file name."""
    blocks = {"commands.md": _commands(), "python-api.md": _python_api()}
    return {name: "\n\n".join(filter(None, page)) + "\n" for name, page in blocks.items()}


if __name__ == "__main__":
    for page_name, page_text in pages().items():
        Path(__file__).with_name(page_name).write_text(page_text, encoding="utf-8")
