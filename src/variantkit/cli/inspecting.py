"""Commands that look and report: detect, select, schema."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json, show_table
from variantkit.errors import InputError


def detect(
    root: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Read a captured proc/, sys/ and dev/ instead.")
    ] = None,
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Print this machine's host profile."""
    from variantkit.config.project import Project
    from variantkit.host import detect as detecting

    host = detecting.detect(root, Project.load(project).variants)
    # Redirected, it is a host file whether or not --json was remembered.
    if as_json or not sys.stdout.isatty():
        show_json(host.to_json())
        return
    libc = f", {host.libc.family} {host.libc.version or ''}" if host.libc else ""
    rows = [
        ("system", f"{host.platform} {host.os_version or ''}{libc}"),
        ("cpu", host.cpu.model),
        ("flags", " ".join(host.cpu.flags)),
    ]
    for name in type(host).model_fields:
        if found := host.runtime(name):
            rows += [(name, f"could not tell: {found.error}")] if found.error else []
            rows += [(name, f"{device.name} ({device.kind})") for device in found.devices]
    show_table(rows)


def select(
    engine: options.VersionedEngine,
    gpu: options.Gpu = None,
    cpu: options.Cpu = None,
    host: options.HostFile = None,
    source: options.From = None,
    project: options.ProjectDirectory = None,
    toolchain: options.ToolchainName = "host",
    allow_software: options.AllowSoftware = False,
    as_json: options.Json = False,
) -> None:
    """Say what would be installed, and why not the rest."""
    from variantkit.install import install as installing
    from variantkit.install.home import Home
    from variantkit.install.options import InstallOptions

    terminal, hosts = Terminal(), [host] if host else []
    given = InstallOptions(engine, gpu, cpu, source, project, hosts, toolchain=toolchain, allow_software=allow_software)
    chosen = installing.select(given.request(), Home.default(), terminal).to_json()
    for warning in chosen["warnings"]:
        terminal.warn(f"{warning}.")
    if as_json:
        show_json(chosen)
        return
    on = f"{chosen['gpu_parts'][0]} on {', '.join(chosen['devices'])}" if chosen["gpu_parts"] else "none"
    show_table(
        [("cpu", chosen["cpu"]), ("gpu", on), *(("env", f"{name}={value}") for name, value in chosen["env"].items())]
    )
    by_reason: dict[str, list[str]] = {}
    for rejection in chosen["rejected"]:
        by_reason.setdefault(rejection["reason"], []).append(rejection["part"])
    show("\nNot chosen:" if by_reason else "")
    for reason, parts in by_reason.items():
        show(f"  {', '.join(parts)}: {reason}.")


def schema(
    name: Annotated[str, typer.Argument(metavar="NAME", help="recipe, variants, toolchain, host, config or lock.")],
) -> None:
    """Print the JSON Schema of a file that you write."""
    from variantkit.config import schemas
    from variantkit.model.base import suggest

    if name not in schemas.MODELS:
        raise InputError(f"There is no schema '{name}'.", suggest(name, schemas.MODELS))
    show_json(schemas.schema(name))
