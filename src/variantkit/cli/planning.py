"""Commands that prepare a release: matrix, bump."""

from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show_json, show_table


class MatrixFormat(StrEnum):
    TABLE = "table"
    GITHUB = "github"


def matrix(
    engines: options.Engines = None,
    registry: Annotated[
        str | None, typer.Option(metavar="REF", help="Leave out the parts that it has. The configured one by default.")
    ] = None,
    output: Annotated[
        MatrixFormat, typer.Option("--format", help="github prints one line for a job's `matrix`.")
    ] = MatrixFormat.TABLE,
    toolchain: options.ToolchainName = "portable",
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Print the CI jobs that build what a full release still lacks."""
    from variantkit.config.project import Project
    from variantkit.release.matrix import missing_jobs

    names, planned = missing_jobs(Project.load(project), engines or [], toolchain, registry, Terminal())
    jobs = [asdict(job) for job in planned]
    if output is MatrixFormat.GITHUB:
        show_json({"include": jobs}, indent=None)
    elif as_json:
        show_json({"engines": names, "jobs": jobs})
    else:
        show_table([("JOB", "RUNNER", "PARTS"), *((job["name"], job["runner"], job["parts"]) for job in jobs)])


def bump(
    engines: options.Engines = None,
    project: options.ProjectDirectory = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Move recipes' pins to the newest sources."""
    from variantkit.config.project import Project
    from variantkit.release import bump as bumping

    bumps = bumping.bump_recipes(Project.load(project), engines or [], Terminal(), dry_run=dry_run)
    if as_json:
        show_json([asdict(each) for each in bumps])
    else:
        show_table((each.engine, each.summary) for each in bumps)


COMMANDS = (matrix, bump)
