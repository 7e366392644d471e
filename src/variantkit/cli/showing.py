"""The command that describes a release: show."""

from typing import Annotated

import typer

from variantkit.cli import options, output


def show(
    engine: options.VersionedEngine,
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="REF", help="oci:DIR or a repository; the configured one by default."),
    ] = None,
    sbom: Annotated[bool, typer.Option("--sbom", help="Print its SBOM instead, as CycloneDX JSON.")] = False,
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
    """Describe a release: its parts, the CPUs and GPUs that they serve, and where they came from."""
    from variantkit.config.project import Project
    from variantkit.install.options import given_trust
    from variantkit.oci.spec import json_object
    from variantkit.release.show import tables
    from variantkit.release.show.overview import ShowOptions, describe_release, sbom_of

    trust, login = given_trust(key, identity, issuer), options.login(username, password_stdin)
    asked = ShowOptions(engine, Project.load(project), source, against, trust, login)
    if sbom:
        output.show_json(json_object(sbom_of(asked, output.Terminal())))
        return
    shown = describe_release(asked, output.Terminal())
    if as_json:
        output.show_json(shown)
        return
    for number, (heading, rows) in enumerate(tables.sections(shown, asked.project.variants)):
        output.show(f"\n{heading}" if number else heading)
        output.show_table(rows, indent="  ")
