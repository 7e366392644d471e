"""`variantkit audit`."""

from typing import TYPE_CHECKING, Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show_json, show_table
from variantkit.errors import NothingFitsError

if TYPE_CHECKING:
    from variantkit.audit.report import AuditReport


def _show_report(report: "AuditReport", has_host: bool) -> None:
    from variantkit.binaries import x86
    from variantkit.model.target import PLATFORMS

    least = "the baseline" if report.platform in PLATFORMS else "not read"
    rows = [
        ("platform", f"{report.platform} ({report.files} {'binary' if report.files == 1 else 'binaries'})"),
        ("cpu", ("at least " if report.unjudged else "") + (" ".join(report.cpu_flags) or least)),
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
    libraries = {
        "glibc": report.glibc,
        "libstdc++": report.libstdcxx,
        "macOS": report.macos,
        "Visual C++": report.msvc_runtime,
    }
    rows += [("libc", "musl")] if report.libc == "musl" else []
    rows += [(name, version) for name, version in libraries.items() if version]
    asked = {version for versions in report.symbol_versions.values() for version in versions}
    versions = sorted(version for version in asked if not version.startswith("GLIBC_2"))
    rows += [("symbols", " ".join(versions))] if versions else []
    rows += [("from the host", " ".join(report.host_libraries))] if report.host_libraries else []
    rows += [("when called", " ".join(report.delay_loaded))] if report.delay_loaded else []
    for runtime, found in report.device_code.items():
        rows += [(runtime, f"{' '.join(found['targets'])} ({found['units']} units)")] if found["units"] else []
        rows += [(f"{runtime} data", " ".join(found["data"]))] if found["data"] else []
    rows += [("problem", problem) for problem in report.problems]
    rows += [("warning", warning) for warning in report.warnings]
    if has_host or report.fits is not None:
        rows.append(("verdict", {True: "fits", False: "does not fit", None: "cannot tell"}[report.fits]))
    show_table(rows)


def command(
    path: Annotated[
        str,
        typer.Argument(metavar="PATH", help="A binary, a directory, a package such as a wheel, or a container image."),
    ],
    host: options.HostFile = None,
    expect: Annotated[
        str | None, typer.Option(metavar="G", help="Exit 3 unless it has code for this GPU runtime or part.")
    ] = None,
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Report which CPU features, libraries and GPUs a binary needs, without running it."""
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
