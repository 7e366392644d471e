"""`variantkit gc`."""

from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal
from variantkit.cli.results import show_freed

USES_CACHE = False
"""It needs the cache to itself."""


def command(
    cache: Annotated[
        bool, typer.Option("--cache", help="Also delete source code, build directories, compiled parts and toolchains.")
    ] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Free disk space by deleting downloads and old installs.

    The install in use, the one before it and any that is running are kept. So are models: see `variantkit models`.
    """
    from variantkit.home.home import Home
    from variantkit.manage import cleanup

    show_freed(cleanup.collect_garbage(Home.default(), Terminal(), whole_cache=cache, is_dry_run=dry_run), as_json)
