"""`variantkit bump`."""

from dataclasses import asdict

from variantkit.cli import options
from variantkit.cli.output import Terminal, show_json, show_table
from variantkit.errors import BuildError


def command(
    engines: options.Engines = None,
    project: options.ProjectDirectory = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Update recipes to the newest versions of their engines' source code.

    It asks each engine's own repository, and fails if that cannot be reached.
    ENGINE@VERSION, ENGINE@TAG and ENGINE@COMMIT move to that revision instead.
    """
    from variantkit.config.project import Project
    from variantkit.release.ci import bump as bumping

    bumps = bumping.bump_recipes(Project.load(project), engines or [], Terminal(), dry_run=dry_run)
    if as_json:
        show_json([asdict(each) for each in bumps])
    else:
        show_table((each.engine, each.summary) for each in bumps)
    if failed := [each.engine for each in bumps if each.failed]:
        raise BuildError(f"Could not bump {', '.join(failed)}.", "Run it again, or set `hold` in that source.")
