"""`variantkit unlink`."""

from variantkit.cli import options
from variantkit.cli.output import Terminal, say, show, show_json


def command(engine: options.Engine, as_json: options.Json = False) -> None:
    """Take an engine's programs off PATH, wherever `link` put them."""
    from variantkit.home.home import Home
    from variantkit.manage import link

    home = Home.default()
    name = home.engine_named(engine)
    removed = link.unlink(name, home, Terminal())
    if as_json:
        show_json({"unlinked": list(map(str, removed))})
        return
    for path in removed:
        show(f"Removed {path}")
    if not removed:
        say(f"{name} has no links that `variantkit link` made.")
