"""Commands that write to a repository: publish, mirror."""

import shlex
from dataclasses import asdict
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json, show_table
from variantkit.errors import InputError
from variantkit.model.install.cost import size

NewSigner = Annotated[
    bool,
    typer.Option(
        "--new-signer", help="Go on although the releases there have another signer: their users have the new key."
    ),
]


def publish(
    engine: options.VersionedEngine,
    destination: Annotated[str, typer.Argument(metavar="REF", help="Where to publish.")],
    source: Annotated[str, typer.Option("--from", metavar="REF", help="Where the parts are.")],
    parts_only: Annotated[
        bool, typer.Option("--parts-only", help="Copy the parts and write no release, as a matrix job does.")
    ] = False,
    assemble: Annotated[
        bool, typer.Option("--assemble", help="Take the matrix's parts by key. Implied when both REFs are the same.")
    ] = False,
    allow_partial: Annotated[
        bool, typer.Option("--allow-partial", help="Publish although parts of the matrix are absent.")
    ] = False,
    no_promote: Annotated[
        bool, typer.Option("--no-promote", help="Move no tag: only those who name the version get it, until `promote`.")
    ] = False,
    sign_key: options.SignKey = None,
    keyless: options.Keyless = False,
    new_signer: NewSigner = False,
    toolchain: options.ToolchainName = "portable",
    project: options.ProjectDirectory = None,
    dry_run: options.DryRun = False,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    as_json: options.Json = False,
) -> None:
    """Copy an engine's parts to a repository, then its index, then move its tag."""
    from variantkit.config.project import Project
    from variantkit.config.settings import load_settings
    from variantkit.release import publish as publishing
    from variantkit.repo.access import open_for_copying

    signer = options.signer(sign_key, keyless)
    if parts_only and (signer or no_promote):
        raise InputError("--parts-only writes no release to sign or hold back.", "Leave one of the options out.")
    loaded, login, terminal = Project.load(project), options.login(username, password_stdin), Terminal()
    origin, target = open_for_copying(source, destination, load_settings(), login, terminal)
    name, version = loaded.engine_and_version(engine)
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
    )
    done = publishing.publish(publication, loaded, origin, target, terminal)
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


def mirror(
    source: Annotated[str, typer.Argument(metavar="SRC", help="A repository or oci:DIR.")],
    destination: Annotated[str, typer.Argument(metavar="DST", help="A repository or oci:DIR.")],
    engines: Annotated[
        list[str] | None, typer.Option("--engine", metavar="ENGINE[@VERSION]", help="Repeatable. All by default.")
    ] = None,
    hosts: options.HostFiles = None,
    gpu: options.Gpu = None,
    new_signer: NewSigner = False,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    as_json: options.Json = False,
) -> None:
    """Copy releases with their signatures, or only the parts that some hosts need."""
    from variantkit.release.mirror import MirrorOptions, mirror_releases

    login = options.login(username, password_stdin)
    wanted = MirrorOptions(engines or [], hosts or [], gpu or "auto", login, allows_new_signer=new_signer)
    copied = mirror_releases(wanted, source, destination, Terminal())
    if as_json:
        show_json(
            [
                {
                    "tag": each.engine.tag,
                    "digest": each.subset_of or each.digest,
                    "parts": [entry.name for entry in each.entries if entry.part],
                }
                for each in copied
            ]
        )
    else:
        show_table(
            (each.engine.tag, f"{len(each.parts)} parts", size(sum(part.download_bytes for part in each.parts)))
            for each in copied
        )


COMMANDS = (publish, mirror)
