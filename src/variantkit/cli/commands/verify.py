"""`variantkit verify`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json
from variantkit.errors import IntegrityError, NothingFitsError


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


def command(
    engine: options.Engine,
    models: options.Models = None,
    repair: Annotated[bool, typer.Option("--repair", help="Download or compile damaged files again.")] = False,
    report: Annotated[
        bool,
        typer.Option(
            "--report", help="Print the results as Markdown for a bug report, without private paths or names."
        ),
    ] = False,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Check that an install's files are intact, and test it on this machine's CPU and GPU.

    Run it once on each machine for an install that was made with --host.
    """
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
