"""Commands that look and report: detect, select, recipe, schema."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from variantkit.cli import options, showing
from variantkit.cli.output import Terminal, show, show_json, show_table, show_text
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
    toolchain: options.InstallToolchain = "auto",
    engine_source: options.EngineSource = None,
    defines: options.Defines = None,
    no_page: options.NoPage = False,
    allow_software: options.AllowSoftware = False,
    reset: options.Reset = False,
    offline: options.Offline = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Give the reason for every part.")] = False,
    as_json: options.Json = False,
) -> None:
    """Say what would be installed, and why not the rest."""
    from variantkit.home.home import Home
    from variantkit.install import driver
    from variantkit.install.options import InstallOptions
    from variantkit.select import rejections

    terminal, hosts = Terminal(), [host] if host else []
    given = InstallOptions(
        engine,
        gpu,
        cpu,
        source,
        project,
        hosts,
        toolchain=toolchain,
        allow_software=allow_software,
        is_offline=offline,
        engine_source=engine_source,
        defines=defines or [],
        with_page=not no_page,
        reset=reset,
    )
    home = Home.default()
    preview = driver.preview(given.request(home), home, terminal)
    chosen, cost = preview.selection.to_json(), preview.cost
    for warning in chosen["warnings"]:
        terminal.warn(f"{warning}.")
    if as_json:
        show_json(
            chosen | {"cost": None if cost is None else cost.to_json(preview.cores), "obstacle": preview.obstacle}
        )
        return
    on = f"{chosen['gpu_parts'][0]} on {', '.join(chosen['devices'])}" if chosen["gpu_parts"] else "none"
    rows = [("cpu", chosen["cpu"]), ("gpu", on), *(("env", f"{name}={value}") for name, value in chosen["env"].items())]
    if cost is None:
        rows.append(("not here", f"This machine cannot install that. {preview.obstacle}"))
    else:
        rows += cost.described(preview.cores).items() or [("cost", "nothing to download or compile")]
    show_table(rows)
    if lines := (rejections.in_full if verbose else rejections.in_brief)(preview.selection):
        show("\nNot chosen:" if verbose else "\nNot chosen (--verbose has every part):")
    for line in lines:
        show_text(f"  {line}.", hanging="  ")


def recipe(
    engine: options.Engine,
    engine_source: options.EngineSource = None,
    defines: options.Defines = None,
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Print a recipe as it is built: with what it extends, and with --source and -D."""
    import tomlkit

    from variantkit.config.project import Project
    from variantkit.sources.overrides import recipe_changes

    loaded = Project.load(project)
    name = loaded.engine_named(engine)
    resolved = loaded.changing(name, recipe_changes(loaded, name, engine_source, defines or [])).recipe(name)
    if as_json:
        show_json(resolved.model_dump(mode="json", exclude_none=True))
    else:
        show(tomlkit.dumps(resolved.model_dump(mode="json", exclude_none=True, exclude_unset=True)).rstrip())


def schema(
    name: Annotated[str, typer.Argument(metavar="NAME", help="recipe, variants, toolchain, host, config or lock.")],
) -> None:
    """Print the JSON Schema of a file that you write."""
    from variantkit.config import schemas
    from variantkit.model.base import suggest

    if name not in schemas.MODELS:
        raise InputError(f"There is no schema '{name}'.", suggest(name, schemas.MODELS))
    show_json(schemas.schema(name))


COMMANDS = (detect, select, showing.show, recipe, schema)
