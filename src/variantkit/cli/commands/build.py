"""`variantkit build`."""

from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal
from variantkit.cli.results import show_parts


def command(
    engine: options.Engine,
    out: options.Out,
    cpu: Annotated[
        list[str] | None,
        typer.Option(
            metavar="L,L|all", help="The CPU levels to build, such as haswell. By default, this machine's best."
        ),
    ] = None,
    gpu: Annotated[
        list[str] | None,
        typer.Option(
            metavar="G,G",
            help="The GPU parts to build, such as cuda12-sm61. A runtime, such as cuda, means all its targets.",
        ),
    ] = None,
    parts: Annotated[
        list[str] | None, typer.Option(metavar="NAME,NAME", help="Build exactly these parts, as `matrix` names them.")
    ] = None,
    platform: options.Platform = None,
    toolchain: options.ToolchainName = "auto",
    engine_source: options.EngineSource = None,
    defines: options.Defines = None,
    no_page: options.NoPage = False,
    project: options.ProjectDirectory = None,
    quick: options.Quick = False,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="After a part fails, build the others, and then exit 1.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Compile an engine into parts that can be installed or published.

    Each part is checked against what its name promises. Install the result with --from oci:DIR.
    ENGINE@VERSION, ENGINE@TAG and ENGINE@COMMIT build that revision of the engine, as in llama@b9222.
    """
    from variantkit.builder import build as building
    from variantkit.config.project import Project
    from variantkit.oci.layout import Layout

    wanted = building.BuildOptions(
        engine,
        platform=platform,
        cpu=options.words(cpu),
        gpu=options.words(gpu),
        parts=options.words(parts),
        toolchain=toolchain,
        source=engine_source,
        defines=defines or [],
        with_page=not no_page,
        quick=quick,
        keep_going=keep_going,
    )
    made, built = building.build(wanted, Project.load(project), Layout(out), Terminal())
    show_parts([(each.artifact.part, each.seconds) for each in built], made.name, made.version, out, as_json)
