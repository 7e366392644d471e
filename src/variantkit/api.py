"""variantkit for programs that embed engines. Every failure is a `VariantkitError`; nothing is printed."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from variantkit.audit import report as auditing
from variantkit.audit.report import AuditReport
from variantkit.config.project import Project
from variantkit.errors import InputError, IntegrityError, NothingFitsError, VariantkitError, explaining_os_errors
from variantkit.events import SILENT, Reporter
from variantkit.host import detect as detecting
from variantkit.install.home import Home
from variantkit.install.installer import Installed, Installer
from variantkit.install.wishes import Typed, read_hosts
from variantkit.model.host import Host
from variantkit.model.request import GpuChoice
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


def _path(name: PathName | None) -> Path | None:
    return None if name is None else Path(name)


def _hosts(hosts: Sequence[Host | PathName | None]) -> list[Host]:
    return read_hosts([host if isinstance(host, Host) else Path(host) for host in hosts if host is not None])


def detect(root: PathName | None = None) -> Host:
    """The profile of this machine, or of one captured under `root`."""
    with explaining_os_errors():
        return detecting.detect(_path(root))


def select(  # noqa: PLR0913
    engine: str,
    *,
    gpu: str | None = None,
    cpu: str | None = None,
    host: Host | PathName | None = None,
    source: str | None = None,
    project: PathName | None = None,
) -> Selection:
    """What `install` would try first, and why not the rest. `source` is the command line's --from."""
    with explaining_os_errors():
        wish = Typed(engine, gpu, cpu, source, _path(project), _hosts([host])).wish()
        return Installer(wish, Home.default(), SILENT).select()


def install(  # noqa: PLR0913
    engine: str,
    *,
    gpu: str | None = None,
    cpu: str | None = None,
    source: str | None = None,
    project: PathName | None = None,
    hosts: Sequence[Host | PathName] = (),
    models: Sequence[PathName] = (),
    home: PathName | None = None,
    reporter: Reporter = SILENT,
) -> Installed:
    """Select, fetch, prove and activate. Start the engine with the result's `launcher`."""
    with explaining_os_errors():
        wish = Typed(engine, gpu, cpu, source, _path(project), _hosts(hosts), [Path(each) for each in models]).wish()
        return Installer(wish, Home(Path(home).absolute()) if home else Home.default(), reporter).install()


def audit(
    path: PathName,
    *,
    host: Host | PathName | None = None,
    expect: str | None = None,
    project: PathName | None = None,
    reporter: Reporter = SILENT,
) -> AuditReport:
    """What a file, tree or wheel requires. With `host` or `expect`, the report's `fits` is the verdict."""
    with explaining_os_errors():
        variants = Project.load(_path(project)).variants
        choice = GpuChoice.parse(expect, variants) if expect else None
        if choice and not choice.is_named:
            raise InputError(f"'{expect}' is nothing to expect.", "Name a runtime or a part, such as rocm.")
        return auditing.audit(Path(path), variants, next(iter(_hosts([host])), None), choice, reporter)
