"""`variantkit matrix`."""

from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show_json, show_table


class MatrixFormat(StrEnum):
    TABLE = "table"
    GITHUB = "github"


def command(
    engines: options.Engines = None,
    registry: Annotated[
        str | None,
        typer.Option(
            metavar="REF", help="Leave out the parts that this repository has. By default, the configured one."
        ),
    ] = None,
    output: Annotated[
        MatrixFormat,
        typer.Option("--format", help="A table, or one line of JSON for the `matrix` of a GitHub Actions job."),
    ] = MatrixFormat.TABLE,
    claim: Annotated[
        bool, typer.Option("--claim", help="Mark these parts as needed in the repository, so that `prune` keeps them.")
    ] = False,
    channel: Annotated[
        str | None,
        typer.Option(metavar="C", help="Check, before anything is built, that this channel can offer the releases."),
    ] = None,
    toolchain: options.ToolchainName = "portable",
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Print the CI jobs that build the parts which a full release still lacks."""
    from variantkit.config.project import Project
    from variantkit.release.ci.matrix import MatrixOptions, plan_matrix

    one_matrix = output is MatrixFormat.GITHUB
    wanted = MatrixOptions(engines or [], toolchain, registry, one_matrix=one_matrix, claim=claim, channel=channel)
    plan = plan_matrix(Project.load(project), wanted, Terminal())
    if output is MatrixFormat.GITHUB:
        show_json({"include": [asdict(job) for job in plan.jobs]}, indent=None)
    elif as_json:
        show_json(asdict(plan))
    else:
        runners = [job.runner if isinstance(job.runner, str) else ",".join(job.runner) for job in plan.jobs]
        rows = [(job.name, runner, str(job.minutes), job.parts) for job, runner in zip(plan.jobs, runners, strict=True)]
        show_table([("JOB", "RUNNER", "MINUTES", "PARTS"), *rows])
