"""Commands that explain what is wrong: audit, doctor."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json, show_table
from variantkit.errors import InputError, NothingFitsError

if TYPE_CHECKING:
    from variantkit.audit.report import AuditReport


def _show_report(report: "AuditReport", has_host: bool) -> None:
    from variantkit.binaries import x86

    rows = [
        ("platform", f"{report.platform} ({report.files} {'binary' if report.files == 1 else 'binaries'})"),
        ("cpu", ("at least " if report.unjudged else "") + (" ".join(report.cpu_flags) or "the baseline")),
    ]
    rows += [
        ("", f"{each['flag']}: `{each['instruction']}` in {each['function'][:60]}, {each['file']}")
        for each in report.evidence
    ]
    rows += [
        ("", f"cannot tell: {each['file']} uses {' '.join(each['cpu_flags'])}, but may check for them at run time")
        for each in report.uncertain
    ]
    rows += [
        ("", f"cannot tell what `{each['instruction']}` in {each['file']} needs, as {x86.NO_FULL_DECODER}")
        for each in report.unjudged
    ]
    rows += [("", x86.FULL_DECODER_HINT)] if report.unjudged else []
    libraries = {"glibc": report.glibc, "libstdc++": report.libstdcxx, "macOS": report.macos}
    rows += [("libc", "musl")] if report.libc == "musl" else []
    rows += [(name, version) for name, version in libraries.items() if version]
    asked = {version for versions in report.symbol_versions.values() for version in versions}
    versions = sorted(version for version in asked if not version.startswith("GLIBC_2"))
    rows += [("symbols", " ".join(versions))] if versions else []
    rows += [("from the host", " ".join(report.host_libraries))] if report.host_libraries else []
    for runtime, found in report.device_code.items():
        rows += [(runtime, f"{' '.join(found['targets'])} ({found['units']} units)")] if found["units"] else []
        rows += [(f"{runtime} data", " ".join(found["data"]))] if found["data"] else []
    rows += [("problem", problem) for problem in report.problems]
    rows += [("warning", warning) for warning in report.warnings]
    if has_host or report.fits is not None:
        rows.append(("verdict", {True: "fits", False: "does not fit", None: "cannot tell"}[report.fits]))
    show_table(rows)


def audit(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A binary, a directory, a package or an image.")],
    host: options.HostFile = None,
    expect: Annotated[
        str | None, typer.Option(metavar="G", help="Fail unless it holds code for this runtime or part.")
    ] = None,
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Report what binaries require, read from their bytes."""
    from variantkit import api

    report = api.audit(path, host=host, expect=expect, project=project, reporter=Terminal())
    if as_json:
        show_json(report.to_json())
    else:
        _show_report(report, has_host=host is not None)
    if report.fits is False:
        raise NothingFitsError(
            f"{path} does not fit: {report.problems[0]}.", "`variantkit install ENGINE` picks a build that does."
        )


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


def _piped_log() -> bool:
    """Only a pipe or file with something in it: scripts and CI leave stdin open and empty."""
    import io
    import select as readiness

    stdin = sys.stdin.buffer if sys.stdin else None
    return (
        isinstance(stdin, io.BufferedReader)
        and not stdin.isatty()
        and bool(readiness.select([stdin], [], [], 2)[0] and stdin.peek(1))
    )


def doctor(
    log: Annotated[
        Path | None, typer.Argument(metavar="[LOGFILE]", help="A crash log of any ggml program; - for stdin.")
    ] = None,
    backends: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Audit each backend in another tool's folder.")
    ] = None,
    host: options.HostFile = None,
    as_json: options.Json = False,
) -> None:
    """Check this machine and its installs, another tool's backends, or a crash log."""
    from variantkit.doctor.checkup import examine
    from variantkit.home.home import Home

    if log and (backends or host):
        raise InputError("A log is read by itself.", "Leave out --backends and --host.")
    if log or (not backends and not host and _piped_log()):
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


COMMANDS = (audit, doctor)
