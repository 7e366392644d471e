"""`variantkit schema`."""

from typing import Annotated

import typer

from variantkit.cli.output import show_json
from variantkit.errors import InputError


def command(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="The kind of file: recipe, variants, toolchain, host, config or lock.")
    ],
) -> None:
    """Print the JSON Schema of a kind of file, for an editor to check it with."""
    from variantkit.config import schemas
    from variantkit.model.base import suggest

    if name not in schemas.MODELS:
        raise InputError(f"There is no schema '{name}'.", suggest(name, schemas.MODELS))
    show_json(schemas.schema(name))
