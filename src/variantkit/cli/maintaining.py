"""Commands that look after what is installed: list, verify, rollback, remove, gc."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, one_line, show, show_json, show_table
from variantkit.errors import IntegrityError, NothingFitsError
from variantkit.model.install.cost import size
from variantkit.model.release.versions import STABLE

if TYPE_CHECKING:
    from variantkit.manage.cleanup import Freed

_LEFT_SHOWN = 10


def list_engines(
    source: options.From = None, project: options.ProjectDirectory = None, as_json: options.Json = False
) -> None:
    """List the engines that are installed and those that are available."""
    from variantkit.config.project import Project
    from variantkit.home.home import Home
    from variantkit.manage import summary

    terminal = Terminal()
    installed = summary.installed(Home.default(), terminal)
    available = summary.available(Project.load(project), source, terminal)
    if as_json:
        show_json({"installed": installed, "available": available})
        return
    if installed:
        rows = [
            (
                each["engine"] + ("" if each["channel"] in (None, STABLE) else f"@{each['channel']}"),
                f"{each['version']}-{each['revision']}",
                each["cpu"] + (f" (of {levels})" if (levels := len(each["cpu_levels"])) > 1 else ""),
                ", ".join(each["gpu_parts"]) or "none",
                size(each["bytes"]),
                ("live" if each["proven"] else "live, untested") if each["live"] else "kept",
            )
            for each in installed
        ]
        show_table([("INSTALLED", "RELEASE", "CPU", "GPU", "SIZE", "STATE"), *rows])
        for each in (each for each in installed if each["yanked"]):
            show(f"{each['engine']} {each['version']}-{each['revision']} is yanked: {one_line(each['yanked'])}")
            if each["live"]:
                show(f"  To leave it: variantkit upgrade {each['engine']}")
        show()
    offers = [
        (
            each["engine"],
            f"{each['version']}-{each['revision']}",
            each["from"],
            size(each["bytes"]) if each["bytes"] else "-",
            ", ".join(each["runtimes"]) or "none",
        )
        for each in available
    ]
    show_table([("AVAILABLE", "RELEASE", "FROM", "DOWNLOAD", "GPU"), *offers])


def _verify_with_report(name: str, models: list[Path], repair: bool, offline: bool, as_json: bool) -> None:
    """An install that fails is reported too, before the usual error."""
    from variantkit.home.home import Home
    from variantkit.manage import verify as verifying
    from variantkit.manage.report import Report, gather
    from variantkit.manage.report_text import markdown

    def show_report(report: Report) -> None:
        if as_json:
            show_json(report.model_dump(mode="json"))
        else:
            show(markdown(report))

    home = Home.default()
    try:
        verified = verifying.verify(name, home, Terminal(), models=models, repair=repair, is_offline=offline)
    except (IntegrityError, NothingFitsError) as error:
        if record := home.find_live(name):
            proofs = error.proofs if isinstance(error, verifying.FailedTestError) else []
            show_report(gather(record, proofs, models, error.message))
        raise
    show_report(gather(verified.record, verified.proofs, models))


def verify(
    engine: options.Engine,
    models: options.Models = None,
    repair: Annotated[bool, typer.Option("--repair", help="Fetch or build damaged files again.")] = False,
    report: Annotated[
        bool, typer.Option("--report", help="Print the evidence as Markdown to share, with no paths or names.")
    ] = False,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Check an install's files against their digests, then test it on this machine's devices."""
    from variantkit.home.home import Home
    from variantkit.manage import verify as verifying
    from variantkit.manage.summary import describe

    home, terminal = Home.default(), Terminal()
    name = home.engine_named(engine)
    files = verifying.model_files(name, home, terminal, models or [], is_offline=offline)
    if report:
        _verify_with_report(name, files, repair, offline, as_json)
        return
    verified = verifying.verify(name, home, terminal, models=files, repair=repair, is_offline=offline)
    record = verified.record
    if as_json:
        tests = [asdict(proof) for proof in verified.proofs]
        outcome = {"repaired": verified.repaired, "settled": verified.chose_again, "recorded": verified.recorded}
        show_json(describe(record, home) | outcome | {"tests": tests})
        return
    show(f"{record.engine.name} {record.engine.release}: {len(record.files)} files match their digests")
    for path in verified.repaired:
        show(f"  repaired {path}")
    for proof in verified.proofs:
        if proof.devices:
            devices = ", ".join(proof.devices.values())
            show(f"  {devices}: {proof.operators} operator tests pass, worst error {proof.worst_error:.1e}")
        for note in proof.notes:
            show(f"  {note}")
    if verified.chose_again:
        verb = "this machine takes" if record.launch.table else "now set up for this machine"
        show(f"  {verb}: {' and '.join(part.name for part in (record.cpu, record.gpu) if part)}")


def rollback(engine: options.Engine, as_json: options.Json = False) -> None:
    """Go back to the install before this one."""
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


def _show_freed(freed: "Freed", as_json: bool) -> None:
    from variantkit.manage.cleanup import release_in

    if as_json:
        show_json(freed.to_json())
        return
    for name in map(release_in, freed.installs):
        show(f"Removed {name}")
    for path in freed.links:
        show(f"Removed {path}")
    for name in map(release_in, freed.running):
        show(f"Kept {name}, which is running; a later `variantkit gc` removes it")
    if freed.cache_in_use:
        show("Kept the cache, which another variantkit is using; run this again when that has ended")
    for path in freed.left[:_LEFT_SHOWN]:
        show(f"Left {path}, which variantkit did not make")
    if len(freed.left) > _LEFT_SHOWN:
        show(f"Left {len(freed.left) - _LEFT_SHOWN} more; --json lists them")
    show(f"Freed {size(freed.bytes)}")


def remove(engine: options.Engine, as_json: options.Json = False) -> None:
    """Remove every install of an engine, and its links."""
    from variantkit.home.home import Home
    from variantkit.manage import cleanup

    home = Home.default()
    _show_freed(cleanup.remove(home.engine_named(engine), home, Terminal()), as_json)


def gc(
    cache: Annotated[
        bool, typer.Option("--cache", help="Also delete sources, build trees, built parts and toolchains.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Delete downloads and old installs. The live install, the one before it and running ones stay."""
    from variantkit.home.home import Home
    from variantkit.manage import cleanup

    _show_freed(cleanup.collect_garbage(Home.default(), Terminal(), whole_cache=cache), as_json)
