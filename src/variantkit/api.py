"""variantkit for programs that embed engines. Every failure is a `VariantkitError`; nothing is printed."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from variantkit.audit import report as auditing
from variantkit.audit.report import AuditReport
from variantkit.config.project import Project
from variantkit.config.reader import read_json, validate
from variantkit.errors import InputError, IntegrityError, NothingFitsError, VariantkitError, explaining_os_errors
from variantkit.events import SILENT, Reporter
from variantkit.host import detect as detecting
from variantkit.install import install as installing
from variantkit.install.home import Home
from variantkit.install.install import Installed
from variantkit.install.options import InstallOptions
from variantkit.model.host import Host
from variantkit.select import Selection

__all__ = [
    "AuditReport",
    "Host",
    "InputError",
    "Installed",
    "IntegrityError",
    "NothingFitsError",
    "Reporter",
    "Selection",
    "VariantkitError",
    "audit",
    "detect",
    "install",
    "select",
]

PathName = str | PathLike[str]
HostLike = Host | Mapping[str, Any] | PathName
"""A profile, its JSON as a dictionary, or a file that holds it."""


def _wrong_type(argument: str, value: object, wanted: str) -> InputError:
    return InputError(f"`{argument}` cannot be {value!r:.80}.", f"Pass {wanted}.")


def _check_text(**arguments: object) -> None:
    for argument, value in arguments.items():
        if not isinstance(value, str) and (value is not None or argument == "engine"):
            raise _wrong_type(argument, value, "a string")


def _path(argument: str, name: object) -> Path:
    if not isinstance(name, str | PathLike) or "\0" in str(name):
        raise _wrong_type(argument, name, "a path")
    return Path(name)


def _optional_path(argument: str, name: object) -> Path | None:
    return None if name is None else _path(argument, name)


def _items(argument: str, values: object) -> list[object]:
    if isinstance(values, str | Mapping | Host) or not isinstance(values, Iterable):
        raise _wrong_type(argument, values, "a list")
    return [value for value in values if value is not None]


def _host(host: object) -> Host:
    if isinstance(host, Mapping):
        return validate(host, Host, "The host profile")
    return host if isinstance(host, Host) else read_json(_path("host", host), Host)


def detect(root: PathName | None = None) -> Host:
    """The profile of this machine, or of one captured under `root`."""
    with explaining_os_errors():
        return detecting.detect(_optional_path("root", root))


def select(  # noqa: PLR0913
    engine: str,
    *,
    gpu: str | None = None,
    cpu: str | None = None,
    host: HostLike | None = None,
    source: str | None = None,
    project: PathName | None = None,
) -> Selection:
    """What `install` would try first, and why not the rest. `source` is the command line's --from."""
    with explaining_os_errors():
        _check_text(engine=engine, gpu=gpu, cpu=cpu, source=source)
        profiles = [] if host is None else [_host(host)]
        request = InstallOptions(engine, gpu, cpu, source, _optional_path("project", project), profiles).request()
        return installing.select(request, Home.default(), SILENT)


def install(  # noqa: PLR0913
    engine: str,
    *,
    gpu: str | None = None,
    cpu: str | None = None,
    source: str | None = None,
    project: PathName | None = None,
    hosts: Sequence[HostLike] = (),
    models: Sequence[PathName] = (),
    home: PathName | None = None,
    reporter: Reporter = SILENT,
) -> Installed:
    """Select, fetch, prove and activate. Start the engine with the result's `launcher`."""
    with explaining_os_errors():
        _check_text(engine=engine, gpu=gpu, cpu=cpu, source=source)
        profiles = [_host(host) for host in _items("hosts", hosts)]
        files = [_path("models", model) for model in _items("models", models)]
        request = InstallOptions(
            engine, gpu, cpu, source, _optional_path("project", project), profiles, files
        ).request()
        return installing.install(request, Home(_path("home", home).absolute()) if home else Home.default(), reporter)


def audit(
    path: PathName,
    *,
    host: HostLike | None = None,
    expect: str | None = None,
    project: PathName | None = None,
    reporter: Reporter = SILENT,
) -> AuditReport:
    """What a file, tree or wheel requires. With `host` or `expect`, the report's `fits` is the verdict."""
    with explaining_os_errors():
        _check_text(expect=expect)
        profile = None if host is None else _host(host)
        variants = Project.load(_optional_path("project", project)).variants
        return auditing.audit(_path("path", path), variants, profile, auditing.expectation(expect, variants), reporter)
