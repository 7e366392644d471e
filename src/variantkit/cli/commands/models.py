"""`variantkit models`."""

from dataclasses import asdict
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import show, show_json, show_table
from variantkit.model.install.cost import size

USES_CACHE = False


def command(
    remove: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Delete this model, if variantkit downloaded it.")
    ] = None,
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """List the models that are on this machine, with their sizes, or delete one."""
    from variantkit.config.project import Project
    from variantkit.home.home import Home
    from variantkit.weights import inventory

    if remove is not None:
        removed = inventory.remove(remove, Home.default(), Project.load(project))
        lines = [f"Removed {file}" for file in removed.files]
        lines += [f"Kept {file}, which another model or program uses" for file in removed.kept]
        if as_json:
            show_json(asdict(removed))
        else:
            show("\n".join([*lines, f"Freed {size(removed.bytes)}"]))
        return
    here = inventory.local_models(Home.default(), Project.load(project))
    if as_json:
        show_json([model.to_json() for model in here])
    elif here:
        rows = [
            (str(each.file), size(each.bytes), "variantkit" if each.is_own else "-", ", ".join(each.names))
            for each in here
        ]
        show_table([("MODEL", "SIZE", "PULLED BY", "NAME"), *rows])
    else:
        show("No model is here. `variantkit pull ENGINE` lists some.")
