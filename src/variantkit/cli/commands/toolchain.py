"""`variantkit toolchain`."""

from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json


def command(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="The toolchain: portable, or one that your project defines.")
    ],
    gpu: Annotated[
        str | None, typer.Option(metavar="G", help="Also download the toolkit for this GPU runtime.")
    ] = None,
    platform: options.Platform = None,
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Download a toolchain's compilers into the cache, for the CPU or for one GPU runtime."""
    from variantkit.builder.build import install_toolchain
    from variantkit.config.project import Project

    installed = install_toolchain(name, gpu or "none", platform, Project.load(project), Terminal())
    if as_json:
        show_json({"prefix": str(installed.prefix) if installed.prefix else None, "versions": installed.versions})
    else:
        show("\n".join(installed.versions))
