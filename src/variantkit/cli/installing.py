"""Commands that put an engine on this machine and start it: install, upgrade, run, tune."""

import os
import signal
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, say, show, show_json, show_table
from variantkit.errors import VariantkitError
from variantkit.model.cost import size

if TYPE_CHECKING:
    from variantkit.install.install import Installed


def _as_json(installed: "Installed") -> dict[str, Any]:
    from variantkit.install.home import Home
    from variantkit.install.summary import describe_outcome

    return describe_outcome(installed, Home.default())


def _show(installed: "Installed") -> None:
    from variantkit.install.summary import next_command

    record, facts = installed.record, _as_json(installed)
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


def install(
    engine: options.VersionedEngine,
    gpu: options.Gpu = None,
    cpu: options.Cpu = None,
    source: options.From = None,
    hosts: options.HostFiles = None,
    models: options.Models = None,
    project: options.ProjectDirectory = None,
    toolchain: options.InstallToolchain = "auto",
    allow_software: options.AllowSoftware = False,
    locked: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Install exactly the release that this file pins.")
    ] = None,
    write_lock: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Pin the installed release in this file.")
    ] = None,
    key: options.Key = None,
    identity: options.Identity = None,
    issuer: options.Issuer = None,
    username: options.Username = None,
    password_stdin: options.PasswordStdin = False,
    yes: options.Yes = False,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Choose the parts for this machine, fetch or build them, prove them on the device, and switch."""
    from variantkit.install import install as installing
    from variantkit.install.home import Home
    from variantkit.install.options import InstallOptions, given_trust

    given = InstallOptions(
        engine,
        gpu=gpu,
        cpu=cpu,
        source=source,
        project=project,
        hosts=hosts or [],
        models=models or [],
        toolchain=toolchain,
        allow_software=allow_software,
        locked=locked,
        write_lock=write_lock,
        trust=given_trust(key, identity, issuer),
        login=options.login(username, password_stdin),
        is_offline=offline,
    )
    installed = installing.install(given.request(), Home.default(), Terminal(asks=not yes))
    if as_json:
        show_json(_as_json(installed))
    else:
        _show(installed)


def upgrade(engines: options.Engines = None, yes: options.Yes = False, as_json: options.Json = False) -> None:
    """Install the newest release with the same options, fetching only the parts that changed."""
    from variantkit.install import lifecycle
    from variantkit.install.home import Home

    results, errors = lifecycle.upgrade(engines or [], Home.default(), Terminal(asks=not yes))
    if as_json:
        show_json([_as_json(installed) for installed in results])
    for installed in [] if as_json else results:
        _show(installed)
    for earlier in errors[:-1]:
        say(f"{earlier.message} {earlier.hint}", "error:", 31)
    if errors:
        raise errors[-1]
    if not results:
        say("Nothing is installed. Start with: variantkit install whisper")


def run(
    engine: options.Engine,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="-- ARGS", help="Passed on unchanged.")] = None,
) -> None:
    """Start an engine: the same as its run.sh."""
    from variantkit.install.home import Home

    home, words = Home.default(), arguments or []
    name = home.engine_named(engine)
    home.require_installed(name)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    launcher = str(home.launcher(name))
    try:
        os.execv(launcher, [launcher, *(words[1:] if words[:1] == ["--"] else words)])  # noqa: S606
    except OSError as error:
        message = f"Cannot start {launcher}: {error.strerror}."
        raise VariantkitError(message, f"Run: variantkit verify {name} --repair") from None


def tune(
    engine: options.Engine,
    models: options.Models = None,
    runs: Annotated[int, typer.Option(min=3, metavar="N", help="How often to time each candidate.")] = 5,
    levels: Annotated[int, typer.Option(min=1, metavar="N", help="How many of the best CPU levels to try.")] = 3,
    as_json: options.Json = False,
) -> None:
    """Time the candidates that pass here, and switch if one is clearly faster."""
    from variantkit.install import tune as tuning
    from variantkit.install.home import Home

    home = Home.default()
    tuned = tuning.tune(home.engine_named(engine), home, Terminal(), models=models or [], runs=runs, levels=levels)
    if as_json:
        show_json(
            {
                "timings": [asdict(each) for each in tuned.timings],
                "cpu": tuned.chosen.cpu,
                "gpu": tuned.chosen.gpu,
                "switched": tuned.switched,
            }
        )
        return
    rows = [
        (each.cpu, each.gpu, "failed", each.failure)
        if each.failure
        else (each.cpu, each.gpu, f"{each.median:.3f} s", f"{min(each.seconds):.3f} to {max(each.seconds):.3f}")
        for each in tuned.timings
    ]
    show_table([("CPU", "GPU", "MEDIAN", "RANGE"), *rows])
    choice = f"{tuned.chosen.cpu} with GPU {tuned.chosen.gpu}"
    show(
        f"Switched to {choice}; upgrades keep it."
        if tuned.switched
        else f"Keeping {choice}: nothing is clearly faster."
    )
