"""`variantkit select`."""

from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json, show_table, show_text


def command(
    engine: options.VersionedEngine,
    gpu: options.Gpu = None,
    cpu: options.Cpu = None,
    host: options.HostFile = None,
    reference: options.From = None,
    project: options.ProjectDirectory = None,
    toolchain: options.InstallToolchain = "auto",
    engine_source: options.EngineSource = None,
    defines: options.Defines = None,
    no_page: options.NoPage = False,
    allow_software: options.AllowSoftware = False,
    reset: options.Reset = False,
    offline: options.Offline = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Give the reason for every part that is not chosen.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show which parts `install` would choose, what they cost, and why the others are not chosen."""
    from variantkit.home.home import Home
    from variantkit.install import driver
    from variantkit.install.options import InstallOptions
    from variantkit.select import rejections

    terminal, hosts = Terminal(), [host] if host else []
    given = InstallOptions(
        engine,
        gpu,
        cpu,
        reference,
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
    request = given.request(home)
    preview = driver.preview(request, home, terminal)
    chosen, cost = preview.selection.to_json(), preview.cost
    for warning in chosen["warnings"]:
        terminal.warn(f"{warning}.")
    if as_json:
        cost_json = None if cost is None else cost.to_json(preview.cores)
        show_json(chosen | {"release": preview.release, "cost": cost_json, "obstacle": preview.obstacle})
        return
    on = f"{chosen['gpu_parts'][0]} on {', '.join(chosen['devices'])}" if chosen["gpu_parts"] else "none"
    rows = [("release", f"{preview.release} from {request.origin.reference}"), ("cpu", chosen["cpu"]), ("gpu", on)]
    rows += [("env", f"{name}={value}") for name, value in chosen["env"].items()]
    if preview.is_by_name:
        rows.append(("note", "This goes by the archives' names. An install reads them, and may choose otherwise."))
    if cost is None:
        rows.append(("not here", f"This machine cannot install that. {preview.obstacle}"))
    else:
        rows += cost.described(preview.cores).items() or [("cost", "nothing to download or compile")]
    show_table(rows)
    if lines := (rejections.in_full if verbose else rejections.in_brief)(preview.selection):
        show("\nNot chosen:" if verbose else "\nNot chosen (--verbose has every part):")
    for line in lines:
        show_text(f"  {line}.", hanging="  ")
