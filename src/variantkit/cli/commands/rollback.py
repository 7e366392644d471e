"""`variantkit rollback`."""

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json


def command(engine: options.Engine, as_json: options.Json = False) -> None:
    """Go back to the previous install of an engine.

    `upgrade` then skips the release that you left.
    """
    from variantkit.home.home import Home
    from variantkit.manage import upgrade
    from variantkit.manage.summary import describe

    home = Home.default()
    record = upgrade.rollback(home.engine_named(engine), home, Terminal())
    if as_json:
        show_json(describe(record, home))
    else:
        parts = " and ".join(part.name for part in (record.cpu, record.gpu) if part)
        show(f"Back on {record.engine.name} {record.engine.release}, with {parts}")
