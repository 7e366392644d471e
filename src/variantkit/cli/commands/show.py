"""`variantkit show`."""

from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json, show_table


def command(
    engine: options.VersionedEngine,
    reference: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="REF",
            help="Where the release is: a repository, or oci:DIR. By default, the configured one.",
        ),
    ] = None,
    sbom: Annotated[
        bool, typer.Option("--sbom", help="Print its software bill of materials instead, as CycloneDX JSON.")
    ] = False,
    against: Annotated[
        str | None,
        typer.Option("--against", metavar="VERSION", help="Also say what changed since this version or channel."),
    ] = None,
    project: options.ProjectDirectory = None,
    key: options.Key = None,
    identity: options.Identity = None,
    issuer: options.Issuer = None,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    as_json: options.Json = False,
) -> None:
    """Describe a published release: its parts, the CPUs and GPUs that they serve, and how they were built."""
    from variantkit.config.project import Project
    from variantkit.install.options import given_trust
    from variantkit.oci.spec import json_object
    from variantkit.release.show import tables
    from variantkit.release.show.overview import ShowOptions, describe_release, sbom_of

    trust, login = given_trust(key, identity, issuer), options.login(username, password_stdin)
    asked = ShowOptions(engine, Project.load(project), reference, against, trust, login)
    if sbom:
        show_json(json_object(sbom_of(asked, Terminal())))
        return
    shown = describe_release(asked, Terminal())
    if as_json:
        show_json(shown)
        return
    for number, (heading, rows) in enumerate(tables.sections(shown, asked.project.variants)):
        show(f"\n{heading}" if number else heading)
        show_table(rows, indent="  ")
