"""`variantkit detect`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import show_json, show_table


def command(
    root: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Describe another machine, from copies of its proc/, sys/ and dev/ in DIR."),
    ] = None,
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Describe this machine's system, CPU and GPUs.

    With --json, or when it is redirected to a file, the output is a host profile for --host.
    """
    from variantkit.config.project import Project
    from variantkit.host import detect as detecting

    host = detecting.detect(root, Project.load(project).variants)
    # Redirected, it is a host file whether or not --json was remembered.
    if as_json or not sys.stdout.isatty():
        show_json(host.to_json())
        return
    rows = [
        ("system", host.description),
        ("cpu", host.cpu.model),
        ("flags", " ".join(host.cpu.flags)),
    ]
    for name in type(host).model_fields:
        if found := host.runtime(name):
            rows += [(name, f"could not tell: {found.error}")] if found.error else []
            rows += [(name, f"{device.name} ({device.kind})") for device in found.devices]
    show_table(rows)
