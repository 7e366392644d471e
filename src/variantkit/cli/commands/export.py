"""`variantkit export`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json, show_table
from variantkit.model.install.cost import size

if TYPE_CHECKING:
    from variantkit.export.options import Exported


_GPUS = (
    "The GPU runtimes or parts to include. The copy then needs one of them to start, unless `none` is in the list. "
    "By default it gets those of the installed engine, or else the best for each host."
)


def _show(exported: "Exported") -> None:
    show(f"Exported {exported.engine} {exported.release} to {exported.out} ({size(exported.size)})")
    rows = [("cpu", ", ".join(exported.cpu_levels)), ("gpu", ", ".join(exported.gpu_parts) or "none")]
    if exported.needs:
        rows.append(("needs", str(exported.needs)))
    if exported.launcher:
        rows.append(("launcher", str(exported.launcher)))
    rows += [("model", path) for path in exported.model]
    if exported.digest:
        rows.append(("digest", exported.digest))
    show_table([*rows, *(("note", note) for note in exported.notes)], "  ")


def command(
    engines: Annotated[
        list[str],
        typer.Argument(
            metavar="ENGINE[@VERSION]...",
            help="One engine or several, each with a version or a channel if you want one: whisper llama@nightly.",
        ),
    ],
    kind: Annotated[str, typer.Option("--format", metavar="FORMAT", help="What to write: dir, image or localai.")],
    out: Annotated[
        str,
        typer.Option(
            "--out", metavar="OUT", help="Where to write it: a directory or, for an image, oci:DIR or a repository."
        ),
    ],
    reference: options.From = None,
    gpus: Annotated[list[str] | None, typer.Option("--gpu", metavar="G,G", help=_GPUS)] = None,
    cpus: Annotated[
        list[str] | None,
        typer.Option(
            "--cpu", metavar="L,L", help="Include only these CPU levels and the baseline. By default, all levels."
        ),
    ] = None,
    hosts: options.HostFiles = None,
    platforms: Annotated[
        list[str] | None,
        typer.Option(
            "--platform",
            metavar="OS/ARCH,...",
            help="The platforms to serve, such as linux/amd64,linux/arm64. Only an image can serve several. "
            "By default, those of the hosts, or else this machine's.",
        ),
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="[ENGINE=]MODEL",
            help=f"Include this model, which the copy then uses unless it is given another. {options.MODEL_IS}",
        ),
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="The base image for --format image, such as ubuntu:24.04.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace an image or a LocalAI backend that variantkit did not make.")
    ] = False,
    project: options.ProjectDirectory = None,
    toolchain: options.InstallToolchain = "auto",
    engine_source: options.EngineSource = None,
    defines: options.Defines = None,
    no_page: options.NoPage = False,
    allow_software: options.AllowSoftware = False,
    locked: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Export exactly the release that this lock file names.")
    ] = None,
    key: options.Key = None,
    identity: options.Identity = None,
    issuer: options.Issuer = None,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    yes: options.Yes = False,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Write a copy of engines that runs without variantkit: a directory, a container image or a LocalAI backend.

    The copy chooses its CPU level and its GPU part each time that it starts.
    """
    from variantkit.export import export as exporting
    from variantkit.export.options import ExportOptions
    from variantkit.install.options import InstallOptions, given_trust

    engine, *more = options.words(engines) or [""]
    install = InstallOptions(
        engine,
        reference=reference,
        project=project,
        hosts=hosts or [],
        toolchain=toolchain,
        allow_software=allow_software,
        locked=locked,
        trust=given_trust(key, identity, issuer),
        login=options.login(username, password_stdin),
        is_offline=offline,
        engine_source=engine_source,
        defines=defines or [],
        with_page=not no_page,
    )
    levels, choices, wanted = options.words(cpus), options.words(gpus), options.words(platforms)
    given = ExportOptions(install, kind, out, levels, choices, base, force, more, models or [], wanted)
    exported = exporting.export(given, Terminal(asks=not yes))
    if as_json:
        show_json(exported.to_json())
    elif exported.gallery_entry:
        from variantkit.export.localai.files import as_gallery

        with redirect_stdout(sys.stderr):
            _show(exported)
        show(as_gallery(exported.gallery_entry))
    else:
        for each in (exported, *exported.others):
            _show(each)
