"""`variantkit upgrade`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from variantkit.cli import options
from variantkit.cli.output import Terminal, say, show, show_json, show_table
from variantkit.cli.results import outcome_json, show_outcome
from variantkit.errors import VariantkitError

if TYPE_CHECKING:
    from variantkit.manage.upgrade import UpgradePlan


ResultT = TypeVar("ResultT")


def _show_plan(plan: "UpgradePlan") -> None:
    if plan.is_current:
        show(f"{plan.engine} {plan.installed} is up to date")
    elif plan.offered == plan.installed:
        show(f"{plan.engine} {plan.installed} would be installed again, with changes")
    else:
        show(f"{plan.engine} {plan.installed} would become {plan.offered}")
    rows = {
        "yanked": plan.yanked and f"{plan.installed}: {plan.yanked}",
        "new parts": ", ".join(plan.new_parts),
        "dropped parts": ", ".join(plan.dropped_parts),
        "new programs": ", ".join(plan.new_programs),
        "dropped programs": ", ".join(plan.dropped_programs),
    } | plan.cost.described(plan.cores)
    show_table([(label, text) for label, text in rows.items() if text], "  ")


def _report(
    outcome: tuple[list[ResultT], list[VariantkitError]],
    show_one: Callable[[ResultT], None],
    to_json: Callable[[ResultT], object] | None,
) -> None:
    results, errors = outcome
    if to_json:
        show_json(list(map(to_json, results)))
    for result in [] if to_json else results:
        show_one(result)
    for earlier in errors[:-1]:
        say(f"{earlier.message} {earlier.hint}", "error:", 31)
    if errors:
        raise errors[-1]
    if not results:
        say("Nothing is installed. Start with: variantkit install whisper")


def command(
    engines: options.Engines = None,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Install the newest release, with the options of the current install.

    Only the parts that changed are downloaded or compiled.
    """
    from variantkit.home.home import Home
    from variantkit.manage import upgrade
    from variantkit.manage.upgrade import UpgradePlan, plan_upgrade

    home, terminal = Home.default(), Terminal(asks=not yes)
    if dry_run:
        plans = upgrade.for_each(plan_upgrade, engines or [], home, terminal)
        _report(plans, _show_plan, UpgradePlan.to_json if as_json else None)
    else:
        upgrades = upgrade.for_each(upgrade.upgrade, engines or [], home, terminal)
        _report(upgrades, show_outcome, outcome_json if as_json else None)
