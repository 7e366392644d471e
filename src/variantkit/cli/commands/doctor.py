"""`variantkit doctor`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json, show_table
from variantkit.errors import InputError, NothingFitsError

_SECONDS_FOR_A_PIPE = 2


def _diagnose(log: Path, as_json: bool) -> None:
    from variantkit.doctor.logs import diagnose, diagnose_file

    diagnosis = diagnose(sys.stdin.buffer) if str(log) == "-" else diagnose_file(log)
    if as_json:
        show_json(asdict(diagnosis))
        return
    for finding in diagnosis.findings:
        rows = [("cause", finding.cause), *(("evidence", line) for line in finding.evidence), ("fix", finding.fix)]
        show_table([*rows, ("note", finding.note)] if finding.note else rows)
        show()
    if not diagnosis.findings:
        show("This log shows no known cause.")
        show_table([("next", step) for step in diagnosis.next_steps])


def command(
    log: Annotated[
        Path | None,
        typer.Argument(
            metavar="[LOGFILE]", help="The log of a run that crashed, gave wrong output or was slow. Use - for stdin."
        ),
    ] = None,
    backends: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Check each backend in another tool's folder, such as LocalAI's.")
    ] = None,
    host: options.HostFile = None,
    as_json: options.Json = False,
) -> None:
    """Explain a crash, wrong output or a slow run, or check this machine.

    Given the log of any ggml program, it names the cause and the fix. With no log, it checks this machine's CPU, GPUs
    and installs.
    """
    from variantkit.doctor.checkup import examine
    from variantkit.home.home import Home
    from variantkit.system.piped_input import has_piped_input

    if log and (backends or host):
        raise InputError("A log is read by itself.", "Leave out --backends and --host.")
    if log or (not backends and not host and has_piped_input(_SECONDS_FOR_A_PIPE)):
        _diagnose(log or Path("-"), as_json)
        return
    checks = examine(host, backends, Home.default(), Terminal())
    if as_json:
        show_json({"checks": [asdict(each) for each in checks]})
    else:
        rows = []
        for check in checks:
            rows.append(("ok" if check.ok else "PROBLEM", check.subject, check.detail))
            rows += [("", "", check.fix)] if check.fix else []
        show_table(rows)
    if backends and (bad := [each.subject for each in checks if not each.ok]):
        raise NothingFitsError(
            f"These will crash here, or cannot use the GPU: {', '.join(bad)}.",
            "The report has the next step under each.",
        )
