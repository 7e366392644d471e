"""`variantkit prune`."""

from dataclasses import asdict
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json
from variantkit.model.install.cost import size

_TAGS_SHOWN = 5


def command(
    reference: options.RepositoryToChange,
    keep: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Keep only the newest N releases of each channel. By default, all are kept."
        ),
    ] = None,
    yanked: Annotated[
        bool, typer.Option("--yanked", help="Delete yanked releases too. Lock files that pin one then fail.")
    ] = False,
    dry_run: options.DryRun = False,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    as_json: options.Json = False,
) -> None:
    """Delete from a repository what no release uses.

    The parts of a publish that is still running are kept.
    """
    from variantkit.release import prune as pruning
    from variantkit.release.prune import Retention

    repository = options.repository_to_change(reference, username, password_stdin)
    pruned = pruning.prune(repository, Retention(keep, drops_yanked=yanked), Terminal(), dry_run=dry_run)
    if as_json:
        show_json(asdict(pruned) | {"dry_run": dry_run})
        return
    verb = "Would delete" if dry_run else "Deleted"
    for release in pruned.releases:
        show(f"{verb} {release}")
    for release in pruned.in_flight:
        show(f"Keeping what {release} may need, since another command is changing it")
    if pruned.tags:
        named = f": {', '.join(pruned.tags)}" if len(pruned.tags) <= _TAGS_SHOWN else "; --json names them"
        show(f"{verb} {len(pruned.parts)} parts ({size(pruned.bytes)}), and {len(pruned.tags)} of its tags{named}")
    else:
        show(f"Nothing to delete in {repository.reference}" + ("" if keep else "; --keep N drops older releases"))
