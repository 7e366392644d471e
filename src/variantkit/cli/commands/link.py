"""`variantkit link`."""

from pathlib import Path
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json


def command(
    engine: options.Engine,
    directory: Annotated[
        Path | None,
        typer.Option(
            "--dir",
            metavar="DIR",
            help="Where to put the links. By default, .local/bin in your own folder.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Put an engine's programs on PATH.

    The links follow upgrades and rollbacks. A file that has the same name is never replaced.
    """
    from variantkit.home.home import Home
    from variantkit.manage import link

    home = Home.default()
    linked = link.link(home.engine_named(engine), directory, home, Terminal())
    if as_json:
        show_json({"directory": str(linked.directory), "linked": linked.programs, "taken": linked.taken})
    else:
        show(f"Linked into {linked.directory}: {', '.join(linked.programs)}")
