"""`variantkit tune`."""

from dataclasses import asdict
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json, show_table


def command(
    engine: options.Engine,
    models: options.Models = None,
    runs: Annotated[int, typer.Option(min=3, metavar="N", help="How many times to time each CPU level and GPU.")] = 5,
    levels: Annotated[int, typer.Option(min=1, metavar="N", help="How many of the best CPU levels to try.")] = 3,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Time the CPU levels and GPUs that work here, and switch if one is clearly faster."""
    from variantkit.home.home import Home
    from variantkit.manage import tune as tuning

    home = Home.default()
    name, terminal = home.engine_named(engine), Terminal()
    tuned = tuning.tune(name, home, terminal, models=models or [], runs=runs, levels=levels, is_offline=offline)
    if as_json:
        show_json(
            {
                "timings": [asdict(each) for each in tuned.timings],
                "cpu": tuned.chosen.cpu,
                "gpu": tuned.chosen.gpu,
                "switched": tuned.switched,
            }
        )
        return
    rows = [
        (each.cpu, each.gpu, "failed", each.failure)
        if each.failure
        else (each.cpu, each.gpu, f"{each.median:.3f} s", f"{min(each.seconds):.3f} to {max(each.seconds):.3f}")
        for each in tuned.timings
    ]
    show_table([("CPU", "GPU", "MEDIAN", "RANGE"), *rows])
    choice = f"{tuned.chosen.cpu} with GPU {tuned.chosen.gpu}"
    show(
        f"Switched to {choice}; upgrades keep it."
        if tuned.switched
        else f"Keeping {choice}: nothing is clearly faster."
    )
