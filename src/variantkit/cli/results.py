"""Prints the results that several commands share."""

import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from variantkit.cli.output import show, show_json, show_table
from variantkit.model.install.cost import size
from variantkit.system.machine import SYSTEM, pasteable

if TYPE_CHECKING:
    from variantkit.install.activate import Installed
    from variantkit.manage.cleanup import Freed
    from variantkit.model.release.part import Part

_LEFT_SHOWN = 10


def outcome_json(installed: "Installed") -> dict[str, Any]:
    from variantkit.home.home import Home
    from variantkit.manage.summary import describe_outcome

    return describe_outcome(installed, Home.default())


def _own_command() -> str:
    """Starts this variantkit on this home, in a shell that may have neither in its variables."""
    from variantkit.config.settings import home_directory

    script, on_path = Path(sys.argv[0]).absolute(), shutil.which("variantkit")
    name = SYSTEM.target.program_file("variantkit")
    if script.name not in ("variantkit", name):  # pip's launcher may leave `.exe` out
        words = [sys.executable, "-m", "variantkit"]
    else:
        script = script.with_name(name)
        words = ["variantkit"] if on_path and script.samefile(on_path) else [str(script)]
    variables = {"VARIANTKIT_HOME": str(home_directory())} if os.environ.get("VARIANTKIT_HOME") else {}
    return SYSTEM.target.shell.command(words, variables)


def show_outcome(installed: "Installed") -> None:
    from variantkit.home import links
    from variantkit.manage.example import example_command
    from variantkit.repo.access import UPSTREAM
    from variantkit.weights.models import with_models

    record, facts = installed.record, outcome_json(installed)
    verb = "Installed" if installed.changed else "Already installed:"
    show(f"{verb} {record.engine.name} {record.engine.release} ({size(facts['bytes'])})")
    devices = f" on {', '.join(facts['devices'])}" if facts["devices"] else ""
    rows = [
        ("cpu", ", ".join(facts["cpu_levels"])),
        ("gpu", (", ".join(facts["gpu_parts"]) or "none") + devices),
    ]
    if record.origin.reference == UPSTREAM:
        rows.append(("from", "upstream: the binaries that its makers release"))
    if record.origin.channel:
        rows.append(("channel", f"{record.origin.channel}, which upgrades follow"))
    if changes := record.origin.changes:
        rows += [("changed", line) for line in changes.described()]
    rows += [("env", f"{name}={value}") for name, value in facts["env"].items()]
    rows += [("not used", f"{each.part}: {each.reason}") for each in installed.failures]
    rows += [("note", note) for note in installed.notes]
    if record.hosts:
        rows.append(
            (
                "untested",
                f"It has not run on its devices yet. On each machine, run: variantkit verify {record.engine.name}",
            )
        )
    engine, variantkit = with_models(record.engine, record.origin.project), _own_command()
    if record.programs:
        is_linked = (installed.launcher.parent / links.LINKED).exists()
        on_path = "" if is_linked else f" (`variantkit link {engine.name}` puts them on PATH)"
        rows += [("launcher", str(installed.launcher)), ("programs", ", ".join(record.programs) + on_path)]
    names = ", ".join(model.name for model in engine.models or ())
    if where := "; more at ".join(filter(None, [names, engine.example.models if engine.example else None])):
        rows.append(("models", where))
    show_table(rows, "  ")
    if engine.programs:
        command = example_command(record, engine, installed.launcher, variantkit)
        supply = f", with your own {' and '.join(command.own_files)}" if command.own_files else ""
        show(f"Run it{supply}:\n  {command.text}")


def show_freed(freed: "Freed", as_json: bool) -> None:
    from variantkit.manage.cleanup import release_in

    if as_json:
        show_json(freed.to_json())
        return
    for name in [*dict.fromkeys(map(release_in, freed.installs)), *freed.links, *freed.paths]:
        show(f"{'Would remove' if freed.is_dry_run else 'Removed'} {name}")
    for name in map(release_in, freed.running):
        show(f"Kept {name}, which is running; a later `variantkit gc` removes it")
    if freed.cache_in_use:
        show("Kept the cache, which another variantkit is using; run this again when that has ended")
    for path in freed.left[:_LEFT_SHOWN]:
        show(f"Left {path}, as it is or holds a file that variantkit did not make")
    if len(freed.left) > _LEFT_SHOWN:
        show(f"Left {len(freed.left) - _LEFT_SHOWN} more; --json lists them")
    show(f"{'Would free' if freed.is_dry_run else 'Freed'} {size(freed.bytes)}")


def show_parts(
    parts: "list[tuple[Part, float | None]]", engine: str, version: str, out: Path, as_json: bool, **more_json: object
) -> None:
    from variantkit.model.release.versions import is_prerelease

    if as_json:
        show_json(
            {
                "engine": engine,
                "parts": [part.model_dump(mode="json") | {"seconds": seconds} for part, seconds in parts],
                **more_json,
            }
        )
        return
    rows = [
        (
            part.name,
            size(part.installed_bytes),
            size(part.download_bytes),
            "-" if seconds is None else f"{seconds:.0f} s",
        )
        for part, seconds in parts
    ]
    show_table([("PART", "SIZE", "PACKED", "BUILT IN"), *rows])
    if any(part.kind == "core" for part, _ in parts):
        wanted = f"{engine}@{version}" if is_prerelease(version) else engine
        show(f"Install it: variantkit install {wanted} --from {pasteable(f'oci:{out}')}")
