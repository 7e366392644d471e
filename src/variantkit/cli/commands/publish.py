"""`variantkit publish`."""

import shlex
from dataclasses import asdict
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json
from variantkit.errors import InputError


def command(
    engine: options.VersionedEngine,
    destination: Annotated[str, typer.Argument(metavar="REF", help="The repository to publish to, or oci:DIR.")],
    reference: Annotated[
        str,
        typer.Option("--from", metavar="REF", help="Where the built parts are: oci:DIR, a repository, or upstream."),
    ],
    parts_only: Annotated[
        bool, typer.Option("--parts-only", help="Copy the parts but write no release. Each CI job does this.")
    ] = False,
    assemble: Annotated[
        bool,
        typer.Option(
            "--assemble",
            help="Make the release from the parts that CI jobs have copied. Implied when both REFs are the same.",
        ),
    ] = False,
    allow_partial: Annotated[
        bool, typer.Option("--allow-partial", help="Publish even if some parts of a full release are missing.")
    ] = False,
    no_promote: Annotated[
        bool,
        typer.Option(
            "--no-promote", help="Do not offer it yet. Until `promote`, only users who name the version get it."
        ),
    ] = False,
    sign_key: options.SignKey = None,
    keyless: options.Keyless = False,
    new_signer: options.NewSigner = False,
    toolchain: options.ToolchainName = "portable",
    project: options.ProjectDirectory = None,
    dry_run: options.DryRun = False,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    as_json: options.Json = False,
) -> None:
    """Publish an engine's parts to a repository as a release.

    The parts are copied first and the tag moves last, so users never see half a release.
    """
    from variantkit.config.project import Project
    from variantkit.release import publish as publishing
    from variantkit.release.copy_source import CopySource
    from variantkit.repo.access import UPSTREAM

    signer = options.signer(sign_key, keyless)
    if parts_only and (signer or no_promote):
        raise InputError("--parts-only writes no release to sign or promote.", "Leave one of the options out.")
    loaded, login, terminal = Project.load(project), options.login(username, password_stdin), Terminal()
    with CopySource(reference, [engine], loaded).copying_to(destination, login, terminal) as copying:
        target, [(name, version)] = copying.destination, copying.releases
        publication = publishing.PublishOptions(
            name,
            toolchain,
            assemble=assemble,
            parts_only=parts_only,
            allow_partial=allow_partial,
            dry_run=dry_run,
            signer=signer,
            version=version,
            promote=not no_promote,
            allows_new_signer=new_signer,
            is_from_upstream=reference == UPSTREAM,
        )
        done = publishing.publish(publication, loaded, copying.source, target, terminal)
    if as_json:
        show_json(asdict(done) | {"dry_run": dry_run})
    elif not done.changed:
        show(f"{target.reference} already has all of this; nothing to do")
    else:
        what = (
            f"{len(done.copied)} new parts of {done.tag}"
            if parts_only
            else f"{done.tag} ({done.digest}), with {len(done.copied)} new parts,"
        )
        show(f"{'Would publish' if dry_run else 'Published'} {what} to {target.reference}")
        if done.moved:
            show(f"Moved {', '.join(done.moved)}")
        if no_promote:
            signing = ["--sign-key", sign_key] if sign_key else ["--keyless"] * keyless
            signing += ["--new-signer"] * new_signer
            words = ["variantkit", "promote", f"{name}@{done.release}", target.reference, *signing]
            show(f"When it is verified: {shlex.join(words)}")
