"""`variantkit pack`."""

from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal
from variantkit.cli.results import show_parts


def command(
    engine: options.VersionedEngine,
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="The files, directories, packages or images that make up one build."),
    ],
    out: options.Out,
    host_library: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="A library that each machine must have itself. Can be repeated."),
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="A file or folder to leave out. Can be repeated.")
    ] = None,
    no_deps: Annotated[
        bool, typer.Option("--no-deps", help="Do not download what a conda package depends on.")
    ] = False,
    project: options.ProjectDirectory = None,
    quick: options.Quick = False,
    as_json: options.Json = False,
) -> None:
    """Turn binaries that were built elsewhere into parts that can be installed or published."""
    from variantkit.config.project import Project
    from variantkit.oci.layout import Layout
    from variantkit.pack import pack

    wanted = pack.PackOptions(
        engine,
        paths,
        host_libraries=tuple(options.words(host_library)),
        quick=quick,
        exclude=tuple(options.words(exclude)),
        with_dependencies=not no_deps,
    )
    packed = pack.pack(wanted, Project.load(project), Layout(out), Terminal())
    made, parts = packed.release.engine, packed.release.parts
    show_parts([(part, None) for part in parts], made.name, made.version, out, as_json, left_out=packed.left_out)
