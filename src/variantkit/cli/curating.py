"""Commands for what is already published: promote, yank, prune."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json
from variantkit.cli.releasing import NewSigner
from variantkit.model.install.cost import size
from variantkit.model.release.versions import STABLE, channel_named

if TYPE_CHECKING:
    from variantkit.config.project import Project
    from variantkit.oci.repository import Repository
    from variantkit.repo.signature_policy import SignaturePolicy

_TAGS_SHOWN = 5
_Release = Annotated[str, typer.Argument(metavar="ENGINE@VERSION", help="Such as whisper@1.8.5 or whisper@1.8.5-2.")]
_Repository = Annotated[str, typer.Argument(metavar="REF", help="A repository or oci:DIR.")]


def _opened(reference: str, username: str | None, password_stdin: bool) -> "Repository":
    from variantkit.config.settings import load_settings
    from variantkit.repo.access import open_for_changing

    return open_for_changing(reference, load_settings(), options.login(username, password_stdin), Terminal())


def _audience(repository: "Repository", project: "Project", new_signer: bool) -> "SignaturePolicy":
    from variantkit.config.settings import load_settings
    from variantkit.repo.access import trust_for
    from variantkit.repo.signature_policy import SignaturePolicy

    return SignaturePolicy(repository, trust_for(repository.reference, load_settings(), project.variants), new_signer)


def promote(
    release: _Release,
    reference: _Repository,
    channel: Annotated[
        str, typer.Option(metavar="C", help="Users follow it with `install ENGINE@C`; stable is ENGINE alone.")
    ] = STABLE,
    sign_key: options.SignKey = None,
    keyless: options.Keyless = False,
    new_signer: NewSigner = False,
    project: options.ProjectDirectory = None,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    as_json: options.Json = False,
) -> None:
    """Offer a published release to a channel's users."""
    from variantkit.config.project import Project
    from variantkit.release import promote_yank

    loaded, channel = Project.load(project), channel_named(channel)
    order = promote_yank.StatusOptions(*loaded.engine_and_version(release), options.signer(sign_key, keyless))
    audience = _audience(_opened(reference, username, password_stdin), loaded, new_signer)
    done = promote_yank.promote(audience, order, channel, Terminal())
    if as_json:
        show_json(asdict(done))
        return
    show(f"Promoted {done.tag} to {channel}" if done.changed else f"{done.tag} is already in {channel}")
    if (head := done.channels[channel]) != done.release:
        show(
            f"Its users get {head or 'nothing yet'}: a channel offers its newest release, and {STABLE} no pre-release."
        )
        show("To go back from a release, yank it.")


def yank(
    release: _Release,
    reference: _Repository,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown to everyone who has the release.")],
    sign_key: options.SignKey = None,
    keyless: options.Keyless = False,
    new_signer: NewSigner = False,
    project: options.ProjectDirectory = None,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    as_json: options.Json = False,
) -> None:
    """Withdraw a release for good. New installs avoid it, and upgrades leave it."""
    from variantkit.config.project import Project
    from variantkit.release import promote_yank

    loaded = Project.load(project)
    order = promote_yank.StatusOptions(*loaded.engine_and_version(release), options.signer(sign_key, keyless))
    audience = _audience(_opened(reference, username, password_stdin), loaded, new_signer)
    done = promote_yank.yank(audience, order, reason, Terminal())
    if as_json:
        show_json(asdict(done))
        return
    show(f"Yanked {done.tag}" if done.changed else f"{done.tag} is already yanked")
    for channel, head in done.channels.items():
        show(f"  {channel} now offers {head or 'nothing, until a new release is promoted'}")


def prune(
    reference: _Repository,
    keep: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Keep each channel's newest N releases. By default all are kept."),
    ] = None,
    yanked: Annotated[
        bool, typer.Option("--yanked", help="Delete yanked releases too. Lock files that pin one then fail.")
    ] = False,
    dry_run: options.DryRun = False,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    as_json: options.Json = False,
) -> None:
    """Delete what no kept release uses, and no publish in flight needs."""
    from variantkit.release import prune as pruning
    from variantkit.release.prune import Retention

    repository = _opened(reference, username, password_stdin)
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


COMMANDS = (promote, yank, prune)
