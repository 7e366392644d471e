"""`variantkit install`."""

from pathlib import Path
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show_json
from variantkit.cli.results import outcome_json, show_outcome


def command(
    engine: options.VersionedEngine,
    gpu: options.Gpu = None,
    cpu: options.Cpu = None,
    reference: options.From = None,
    hosts: options.HostFiles = None,
    models: options.Models = None,
    project: options.ProjectDirectory = None,
    toolchain: options.InstallToolchain = "auto",
    engine_source: options.EngineSource = None,
    defines: options.Defines = None,
    no_page: options.NoPage = False,
    allow_software: options.AllowSoftware = False,
    locked: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Install exactly the release that this lock file names.")
    ] = None,
    write_lock: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record the installed release in this lock file, for --locked.")
    ] = None,
    key: options.Key = None,
    identity: options.Identity = None,
    issuer: options.Issuer = None,
    reset: options.Reset = False,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    yes: options.Yes = False,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Install the build of an engine that suits this machine.

    It chooses the parts, downloads or compiles them, and tests them on the CPU and the GPU. The previous install stays
    in use until the new one has passed. On Windows it compiles nothing, and uses upstream or a registry.
    """
    from variantkit.home.home import Home
    from variantkit.install import driver
    from variantkit.install.options import InstallOptions, given_trust

    given = InstallOptions(
        engine,
        gpu=gpu,
        cpu=cpu,
        reference=reference,
        project=project,
        hosts=hosts or [],
        models=models or [],
        toolchain=toolchain,
        allow_software=allow_software,
        locked=locked,
        write_lock=write_lock,
        trust=given_trust(key, identity, issuer),
        login=options.login(username, password_stdin),
        is_offline=offline,
        engine_source=engine_source,
        defines=defines or [],
        with_page=not no_page,
        reset=reset,
    )
    home = Home.default()
    installed = driver.install(given.request(home), home, Terminal(asks=not yes))
    if as_json:
        show_json(outcome_json(installed))
    else:
        show_outcome(installed)
