"""What `install` and `upgrade` print."""

from typing import TYPE_CHECKING, Any

from variantkit.cli.output import show, show_table
from variantkit.model.cost import size

if TYPE_CHECKING:
    from variantkit.install.install import Installed


def outcome_json(installed: "Installed") -> dict[str, Any]:
    from variantkit.install.home import Home
    from variantkit.install.summary import describe_outcome

    return describe_outcome(installed, Home.default())


def show_outcome(installed: "Installed") -> None:
    from variantkit.install.summary import next_command

    record, facts = installed.record, outcome_json(installed)
    verb = "Installed" if installed.changed else "Already installed:"
    show(f"{verb} {record.engine.name} {record.engine.release} ({size(facts['bytes'])})")
    devices = f" on {', '.join(facts['devices'])}" if facts["devices"] else ""
    rows = [
        ("cpu", ", ".join(record.part(key).name for key in record.launch.cpus)),
        ("gpu", (", ".join(facts["gpu_parts"]) or "none") + devices),
    ]
    if record.origin.channel:
        rows.append(("channel", f"{record.origin.channel}, which upgrades follow"))
    rows += [("env", f"{name}={value}") for name, value in facts["env"].items()]
    rows += [("not used", f"{each.part}: {each.reason}") for each in installed.failures]
    rows += [("note", note) for note in installed.notes]
    if record.hosts:
        rows.append(("owed", f"the device test. On each machine, run: variantkit verify {record.engine.name}"))
    if record.engine.example:
        rows.append(("models", record.engine.example.models))
    show_table(rows, "  ")
    if record.engine.programs:
        show(f"Run it:\n  {next_command(record, installed.launcher)}")
