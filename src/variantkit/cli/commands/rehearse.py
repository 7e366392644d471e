"""`variantkit rehearse`."""

from dataclasses import asdict
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json, show_table
from variantkit.errors import BuildError


def command(
    engines: options.Engines = None,
    platform: Annotated[
        str | None, typer.Option(metavar="OS/ARCH", help="Try only the jobs for this platform.")
    ] = None,
    gpu: Annotated[
        str | None,
        typer.Option(metavar="TOOLKIT|none", help="Try only the jobs for this GPU toolkit, or those for none."),
    ] = None,
    toolchain: options.ToolchainName = "portable",
    only_list: Annotated[bool, typer.Option("--list", help="List the jobs without running them.")] = False,
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Try each kind of CI job briefly, to find failures before a full build.

    It finds the job's packages, configures the build, and compiles and checks a sample.
    """
    from variantkit.config.project import Project
    from variantkit.release.ci import rehearse as rehearsing
    from variantkit.release.ci.rehearse import job_kinds

    loaded = Project.load(project)
    kinds = job_kinds(loaded, engines or (), toolchain, platform, gpu)
    if only_list and as_json:
        show_json({"include": [kind.as_matrix_entry() for kind in kinds]}, indent=None)
        return
    if only_list:
        show("\n".join(kind.name for kind in kinds))
        return
    jobs = rehearsing.rehearse(kinds, loaded, Terminal(), must_run=bool(platform and gpu))
    if as_json:
        show_json({"jobs": [asdict(job) for job in jobs]})
    else:
        rows = [
            (job.name, job.result, f"{job.seconds:.0f} s", job.stopped_at or "-", ", ".join(job.passed_steps) or "-")
            for job in jobs
        ]
        show_table([("JOB", "RESULT", "TIME", "STOPPED AT", "STEPS PASSED"), *rows])
    if failed := [job.name for job in jobs if job.result == "failed"]:
        raise BuildError(f"{len(failed)} of {len(jobs)} jobs failed: {', '.join(failed)}.", "The reasons are above.")
