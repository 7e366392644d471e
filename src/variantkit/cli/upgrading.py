"""Commands that look for a better install: upgrade, tune."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from variantkit.cli import options
from variantkit.cli.outcome import outcome_json, show_outcome
from variantkit.cli.output import Terminal, say, show, show_json, show_table

if TYPE_CHECKING:
    pass


def upgrade(engines: options.Engines = None, yes: options.Yes = False, as_json: options.Json = False) -> None:
    """Install the newest release with the same options, fetching only the parts that changed."""
    from variantkit.install import lifecycle
    from variantkit.install.home import Home

    results, errors = lifecycle.upgrade(engines or [], Home.default(), Terminal(asks=not yes))
    if as_json:
        show_json([outcome_json(installed) for installed in results])
    for installed in [] if as_json else results:
        show_outcome(installed)
    for earlier in errors[:-1]:
        say(f"{earlier.message} {earlier.hint}", "error:", 31)
    if errors:
        raise errors[-1]
    if not results:
        say("Nothing is installed. Start with: variantkit install whisper")


def tune(
    engine: options.Engine,
    models: options.Models = None,
    runs: Annotated[int, typer.Option(min=3, metavar="N", help="How often to time each candidate.")] = 5,
    levels: Annotated[int, typer.Option(min=1, metavar="N", help="How many of the best CPU levels to try.")] = 3,
    as_json: options.Json = False,
) -> None:
    """Time the candidates that pass here, and switch if one is clearly faster."""
    from variantkit.install import tune as tuning
    from variantkit.install.home import Home

    home = Home.default()
    tuned = tuning.tune(home.engine_named(engine), home, Terminal(), models=models or [], runs=runs, levels=levels)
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


COMMANDS = (upgrade, tune)
