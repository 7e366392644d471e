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
    from variantkit.install.options import given_trust
    from variantkit.oci.spec import as_written
    from variantkit.release.show import document, tables
    from variantkit.release.show.overview import ShowOptions, overview, sbom_of

    trust, login = given_trust(key, identity, issuer), options.login(username, password_stdin)
    asked = ShowOptions(engine, source, against, project, trust, login)
    if sbom:
        output.show_json(as_written(sbom_of(asked, output.Terminal())))
        return
    found = overview(asked, output.Terminal())
    shown = document.as_json(found)
    if as_json:
        output.show_json(shown)
        return
    for number, (heading, rows) in enumerate(tables.sections(shown, found.variants)):
        output.show(f"\n{heading}" if number else heading)
        output.show_table(rows, indent="  ")
