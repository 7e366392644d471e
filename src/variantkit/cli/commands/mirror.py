"""`variantkit mirror`."""

from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show_json, show_table
from variantkit.model.install.cost import size


def command(
    source: Annotated[str, typer.Argument(metavar="SRC", help="The repository or oci:DIR to copy from, or upstream.")],
    destination: Annotated[str, typer.Argument(metavar="DST", help="The repository or oci:DIR to copy to.")],
    engines: Annotated[
        list[str] | None,
        typer.Option("--engine", metavar="ENGINE[@VERSION]", help="Copy only this engine or release. Can be repeated."),
    ] = None,
    hosts: options.HostFiles = None,
    gpu: Annotated[
        str | None, typer.Option(metavar="G", help="With --host, the --gpu that those machines will install with.")
    ] = None,
    new_signer: options.NewSigner = False,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    as_json: options.Json = False,
) -> None:
    """Copy releases and their signatures to another repository, whole or only for some hosts."""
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
