"""`variantkit promote`."""

from dataclasses import asdict
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json
from variantkit.model.release.versions import STABLE, channel_named


def command(
    release: options.Release,
    reference: options.RepositoryToChange,
    channel: Annotated[
        str,
        typer.Option(
            metavar="C", help="The channel. Users follow it with `install ENGINE@C`, or stable with `install ENGINE`."
        ),
    ] = STABLE,
    sign_key: options.SignKey = None,
    keyless: options.Keyless = False,
    new_signer: options.NewSigner = False,
    project: options.ProjectDirectory = None,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    as_json: options.Json = False,
) -> None:
    """Offer a published release to the users of a channel."""
    from variantkit.config.project import Project
    from variantkit.release import promote_yank

    loaded, channel = Project.load(project), channel_named(channel)
    wanted = promote_yank.StatusOptions(*loaded.engine_and_version(release), options.signer(sign_key, keyless))
    policy = options.signature_policy(
        options.repository_to_change(reference, username, password_stdin), loaded, new_signer
    )
    done = promote_yank.promote(policy, wanted, channel, Terminal())
    if as_json:
        show_json(asdict(done))
        return
    show(f"Promoted {done.tag} to {channel}" if done.changed else f"{done.tag} is already in {channel}")
    if (head := done.channels[channel]) != done.release:
        show(
            f"Its users get {head or 'nothing yet'}: a channel offers its newest release, and {STABLE} no pre-release."
        )
        show("To go back from a release, yank it.")
