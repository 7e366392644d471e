"""Commands that prepare a release: matrix, bump."""

from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show_json, show_table
from variantkit.errors import BuildError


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
    claim: Annotated[
        bool, typer.Option("--claim", help="Write to the registry that these parts are needed, so `prune` keeps them.")
    ] = False,
    channel: Annotated[
        str | None, typer.Option(metavar="C", help="Check now that this channel can offer the releases.")
    ] = None,
    toolchain: options.ToolchainName = "portable",
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Print the CI jobs that build what a full release still lacks."""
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


def bump(
    engines: options.Engines = None,
    project: options.ProjectDirectory = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Move recipes' pins to the newest sources."""
    from variantkit.config.project import Project
    from variantkit.release.ci import bump as bumping

    bumps = bumping.bump_recipes(Project.load(project), engines or [], Terminal(), dry_run=dry_run)
    if as_json:
        show_json([asdict(each) for each in bumps])
    else:
        show_table((each.engine, each.summary) for each in bumps)
    if failed := [each.engine for each in bumps if each.failed]:
        raise BuildError(f"Could not bump {', '.join(failed)}.", "Run it again, or set `hold` in that source.")


COMMANDS = (matrix, bump)
