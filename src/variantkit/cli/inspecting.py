"""Commands that look and report: detect, select, audit, doctor."""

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


def detect(
    root: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Read a captured proc/, sys/ and dev/ instead.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Print this machine's host profile."""
    from variantkit.host import detect as detecting

    host = detecting.detect(root)
    # Redirected, it is a host file whether or not --json was remembered.
    if as_json or not sys.stdout.isatty():
        show_json(host.to_json())
        return
    libc = f", {host.libc.family} {host.libc.version or ''}" if host.libc else ""
    rows = [
        ("system", f"{host.platform} {host.os_version or ''}{libc}"),
        ("cpu", host.cpu.model),
        ("flags", " ".join(host.cpu.flags)),
    ]
    for name in type(host).model_fields:
        if found := host.runtime(name):
            rows += [(name, f"could not tell: {found.error}")] if found.error else []
            rows += [(name, f"{device.name} ({device.kind})") for device in found.devices]
    show_table(rows)


def select(
    engine: options.VersionedEngine,
    gpu: options.Gpu = None,
    cpu: options.Cpu = None,
    host: options.HostFile = None,
    source: options.From = None,
    project: options.ProjectDirectory = None,
    toolchain: options.ToolchainName = "host",
    allow_software: options.AllowSoftware = False,
    as_json: options.Json = False,
) -> None:
    """Say what would be installed, and why not the rest."""
    from variantkit.install.home import Home
    from variantkit.install.installer import Installer
    from variantkit.install.wishes import Typed

    terminal = Terminal()
    typed = Typed(
        engine, gpu, cpu, source, project, [host] if host else [], toolchain=toolchain, allow_software=allow_software
    )
    chosen = Installer(typed.wish(), Home.default(), terminal).select().to_json()
    for warning in chosen["warnings"]:
        terminal.warn(f"{warning}.")
    if as_json:
        show_json(chosen)
        return
    on = f"{chosen['gpu_parts'][0]} on {', '.join(chosen['devices'])}" if chosen["gpu_parts"] else "none"
    show_table(
        [("cpu", chosen["cpu"]), ("gpu", on), *(("env", f"{name}={value}") for name, value in chosen["env"].items())]
    )
    by_reason: dict[str, list[str]] = {}
    for rejection in chosen["rejected"]:
        by_reason.setdefault(rejection["reason"], []).append(rejection["part"])
    show("\nNot chosen:" if by_reason else "")
    for reason, parts in by_reason.items():
        show(f"  {', '.join(parts)}: {reason}.")


def _show_report(report: "AuditReport") -> None:
    rows = [
        ("platform", f"{report.platform} ({report.files} binaries)"),
        ("cpu", " ".join(report.cpu_flags) or "the baseline"),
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
        (name, value)
        for name, value in {
            "glibc": report.glibc,
            "libc": "musl" if report.libc == "musl" else None,
            "libstdc++": report.libstdcxx,
            "macOS": report.macos,
            "cuda": " ".join(report.cuda),
            "rocm": " ".join(report.rocm),
            "rocBLAS data": " ".join(report.rocblas),
            "vulkan": f"{report.vulkan_shaders} shaders" if report.vulkan_shaders else None,
            "metal": "has its library" if report.metal else None,
        }.items()
        if value
    ]
    rows += [("problem", problem) for problem in report.problems]
    show_table([*rows, *([("verdict", "fits" if report.fits else "does not fit")] if report.fits is not None else [])])


def audit(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A binary, a directory or a wheel.")],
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
        _show_report(report)
    if report.fits is False:
        raise NothingFitsError(
            f"{path} does not fit: {report.problems[0]}.", "`variantkit install ENGINE` picks a build that does."
        )


def _diagnose(log: Path, as_json: bool) -> None:
    from variantkit.doctor.checkup import anonymous
    from variantkit.doctor.logs import diagnose

    if str(log) == "-":
        findings = diagnose(sys.stdin.buffer)
    elif log.exists() and not log.is_dir():
        with log.open("rb") as stream:
            findings = diagnose(stream)
    else:
        raise InputError(f"{log} is not a file.", "Give a log file, or - for stdin. For a folder, use --backends.")
    if as_json:
        show_json({"findings": [asdict(each) | {"evidence": list(map(anonymous, each.evidence))} for each in findings]})
        return
    for finding in findings:
        show_table(
            [
                ("cause", finding.cause),
                *(("evidence", anonymous(line)) for line in finding.evidence),
                ("fix", finding.fix),
            ]
        )
        show()
    if not findings:
        show("This log shows no known cause.")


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
    from variantkit.config.project import Project
    from variantkit.doctor import checkup
    from variantkit.host import detect as detecting
    from variantkit.install.home import Home
    from variantkit.install.wishes import read_hosts

    if log and (backends or host):
        raise InputError("A log is read by itself.", "Leave out --backends and --host.")
    if log or (not backends and not host and _piped_log()):
        _diagnose(log or Path("-"), as_json)
        return
    project, home = Project.load(), Home.default()
    profile = read_hosts([host])[0] if host else detecting.detect()
    if backends:
        checks = checkup.backend_checks(backends, profile, project.variants, Terminal())
    else:
        checks = list(checkup.host_checks(profile, project, profile.cpu.model if host else checkup.cpu_description()))
        checks += [checkup.install_check(engine, home) for engine in ([] if host else home.engines())]
    checks = [
        checkup.Check(each.subject, each.ok, checkup.anonymous(each.detail), checkup.anonymous(each.fix))
        for each in checks
    ]
    if as_json:
        show_json({"checks": [asdict(each) for each in checks]})
    else:
        rows = (
            [("ok" if each.ok else "PROBLEM", each.subject, each.detail), *[("", "", each.fix)] * bool(each.fix)]
            for each in checks
        )
        show_table(row for group in rows for row in group)
    if backends and (bad := [each.subject for each in checks if not each.ok]):
        raise NothingFitsError(
            f"These will crash here, or cannot use the GPU: {', '.join(bad)}.",
            "`variantkit install ENGINE` picks a build that works.",
        )


def schema(
    name: Annotated[str, typer.Argument(metavar="NAME", help="recipe, variants, toolchain, host, config or lock.")],
) -> None:
    """Print the JSON Schema of a file that you write."""
    from variantkit.config import schemas
    from variantkit.model.base import suggest

    if name not in schemas.MODELS:
        raise InputError(f"There is no schema '{name}'.", suggest(name, schemas.MODELS))
    show_json(schemas.schema(name))
