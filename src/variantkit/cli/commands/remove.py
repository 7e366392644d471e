"""`variantkit remove`."""

from variantkit.cli import options
from variantkit.cli.output import Terminal
from variantkit.cli.results import show_freed


def command(engine: options.Engine, as_json: options.Json = False) -> None:
    """Uninstall an engine: delete all its installs, and its links on PATH."""
    from variantkit.home.home import Home
    from variantkit.manage import cleanup

    home = Home.default()
    show_freed(cleanup.remove(home.engine_named(engine), home, Terminal()), as_json)
