"""`variantkit yank`."""

from dataclasses import asdict
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json


def command(
    release: options.Release,
    reference: options.RepositoryToChange,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Why it is withdrawn. Everyone who has the release sees this.")
    ],
    sign_key: options.SignKey = None,
    keyless: options.Keyless = False,
    new_signer: options.NewSigner = False,
    project: options.ProjectDirectory = None,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    as_json: options.Json = False,
) -> None:
    """Withdraw a published release for good.

    New installs avoid it, and `upgrade` moves its users to another release.
    """
    from variantkit.config.project import Project
    from variantkit.release import promote_yank

    loaded = Project.load(project)
    wanted = promote_yank.StatusOptions(*loaded.engine_and_version(release), options.signer(sign_key, keyless))
    policy = options.signature_policy(
        options.repository_to_change(reference, username, password_stdin), loaded, new_signer
    )
    done = promote_yank.yank(policy, wanted, reason, Terminal())
    if as_json:
        show_json(asdict(done))
        return
    show(f"Yanked {done.tag}" if done.changed else f"{done.tag} is already yanked")
    for channel, head in done.channels.items():
        show(f"  {channel} now offers {head or 'nothing, until a new release is promoted'}")
