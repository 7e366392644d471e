"""variantkit for programs that embed engines. Every failure is a `VariantkitError`; nothing is printed.

`home` stands in for VARIANTKIT_HOME. Setting `cancel`, from any thread, ends a call with `CancelledError`.
"""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from tempfile import gettempdir
from threading import Event
from typing import Any

from variantkit.api import arguments as given
from variantkit.api.results import AvailableUpgrade, InstallInfo, Removed, Upgraded, Verified, install_info
from variantkit.audit import inputs
from variantkit.audit import report as auditing
from variantkit.audit.report import AuditReport
from variantkit.config.project import Project
from variantkit.errors import CancelledError, InputError, IntegrityError, NothingFitsError, VariantkitError
from variantkit.export import export as exporting
from variantkit.export.options import Exported, ExportOptions
from variantkit.host import detect as detecting
from variantkit.install import driver
from variantkit.install.activate import Installed
from variantkit.install.options import InstallOptions
from variantkit.manage import cleanup, summary
from variantkit.manage import upgrade as upgrading
from variantkit.manage import verify as verifying
from variantkit.model.host import Host
from variantkit.reporter import SILENT, Reporter
from variantkit.select import Selection
from variantkit.weights import models as pulling

__all__ = [
    "AuditReport",
    "AvailableUpgrade",
    "CancelledError",
    "Exported",
    "Host",
    "InputError",
    "InstallInfo",
    "Installed",
    "IntegrityError",
    "NothingFitsError",
    "Removed",
    "Reporter",
    "Selection",
    "Upgraded",
    "VariantkitError",
    "Verified",
    "audit",
    "check_upgrade",
    "detect",
    "export",
    "install",
    "list_installed",
    "pull",
    "remove",
    "rollback",
    "select",
    "upgrade",
    "verify",
]

PathName = str | PathLike[str]
HostLike = Host | Mapping[str, Any] | PathName
"""A profile, its JSON as a dictionary, or a file that holds it."""


def detect(root: PathName | None = None) -> Host:
    """The profile of this machine, or of one captured under `root`."""
    with given.call():
        return detecting.detect(given.optional_path("root", root))


def select(
    engine: str,
    *,
    gpu: str | None = None,
    cpu: str | None = None,
    host: HostLike | None = None,
    source: str | None = None,
    project: PathName | None = None,
    locked: PathName | None = None,
    key: PathName | None = None,
    identity: str | None = None,
    issuer: str | None = None,
    toolchain: str = "auto",
    engine_source: str | None = None,
    defines: Mapping[str, str | int | bool] | None = None,
    with_page: bool = True,
    reset: bool = False,
    offline: bool = False,
    home: PathName | None = None,
    cancel: Event | None = None,
) -> Selection:
    """What `install` would try first, and why not the rest. `source` is the command line's --from."""
    with given.call(SILENT, cancel):
        given.check_text(engine=engine, gpu=gpu, cpu=cpu, source=source)
        given.check_text(toolchain=toolchain, engine_source=engine_source)
        options = InstallOptions(
            engine,
            gpu=gpu,
            cpu=cpu,
            reference=source,
            project=given.optional_path("project", project),
            hosts=[] if host is None else [given.host(host)],
            locked=given.optional_path("locked", locked),
            trust=given.trust(key, identity, issuer),
            toolchain=toolchain,
            engine_source=engine_source,
            defines=given.defines(defines),
            with_page=with_page,
            is_offline=offline,
            reset=reset,
        )
        place = given.home(home)
        return driver.select(options.request(place), place, SILENT)


def install(
    engine: str,
    *,
    gpu: str | None = None,
    cpu: str | None = None,
    source: str | None = None,
    project: PathName | None = None,
    hosts: Sequence[HostLike] = (),
    models: Sequence[PathName] = (),
    locked: PathName | None = None,
    write_lock: PathName | None = None,
    key: PathName | None = None,
    identity: str | None = None,
    issuer: str | None = None,
    toolchain: str = "auto",
    engine_source: str | None = None,
    defines: Mapping[str, str | int | bool] | None = None,
    with_page: bool = True,
    reset: bool = False,
    offline: bool = False,
    home: PathName | None = None,
    reporter: Reporter = SILENT,
    cancel: Event | None = None,
) -> Installed:
    """Select, fetch, prove and activate. Start the engine with the result's `launcher`."""
    with given.call(reporter, cancel) as reporting:
        given.check_text(engine=engine, gpu=gpu, cpu=cpu, source=source)
        given.check_text(toolchain=toolchain, engine_source=engine_source)
        options = InstallOptions(
            engine,
            gpu=gpu,
            cpu=cpu,
            reference=source,
            project=given.optional_path("project", project),
            hosts=[given.host(host) for host in given.items("hosts", hosts)],
            models=given.models(models),
            locked=given.optional_path("locked", locked),
            write_lock=given.optional_path("write_lock", write_lock),
            trust=given.trust(key, identity, issuer),
            toolchain=toolchain,
            engine_source=engine_source,
            defines=given.defines(defines),
            with_page=with_page,
            is_offline=offline,
            reset=reset,
        )
        place = given.home(home)
        return driver.install(options.request(place), place, reporting)


def export(
    engine: str,
    format: str,  # noqa: A002 - as on the command line
    out: PathName,
    *,
    source: str | None = None,
    gpus: Sequence[str] = (),
    cpus: Sequence[str] = (),
    hosts: Sequence[HostLike] = (),
    base: str | None = None,
    force: bool = False,
    project: PathName | None = None,
    locked: PathName | None = None,
    key: PathName | None = None,
    identity: str | None = None,
    issuer: str | None = None,
    toolchain: str = "auto",
    with_page: bool = True,
    offline: bool = False,
    reporter: Reporter = SILENT,
    cancel: Event | None = None,
) -> Exported:
    """Write a copy that stands alone. `format` is `dir`, `image` or `localai`."""
    with given.call(reporter, cancel) as reporting:
        given.check_text(engine=engine, format=format, source=source, base=base, toolchain=toolchain)
        given.path("out", out)
        parts = InstallOptions(
            engine,
            reference=source,
            project=given.optional_path("project", project),
            hosts=[given.host(host) for host in given.items("hosts", hosts)],
            locked=given.optional_path("locked", locked),
            trust=given.trust(key, identity, issuer),
            toolchain=toolchain,
            with_page=with_page,
            is_offline=offline,
        )
        levels, choices = given.words("cpus", cpus), given.words("gpus", gpus)
        place = out if isinstance(out, str) else fspath(Path(out).absolute())  # a Path is never a registry
        options = ExportOptions(parts, format, place, levels, choices, base, force)
        return exporting.export(options.request(), reporting)


def list_installed(
    *, home: PathName | None = None, reporter: Reporter = SILENT, cancel: Event | None = None
) -> list[InstallInfo]:
    """By engine, with the live install first. It asks where each came from whether it is yanked."""
    with given.call(reporter, cancel) as reporting:
        return list(map(install_info, summary.installed(given.home(home), reporting)))


def check_upgrade(
    engine: str, *, home: PathName | None = None, reporter: Reporter = SILENT, cancel: Event | None = None
) -> AvailableUpgrade | None:
    """What `upgrade` would bring; None if nothing."""
    with given.call(reporter, cancel) as reporting:
        plan = upgrading.plan_upgrade(*given.engine_in(engine, home), reporting)
    if plan.is_current:
        return None
    download, minutes = plan.cost.download_bytes, plan.cost.minutes(plan.cores)
    return AvailableUpgrade(plan.installed, plan.offered, plan.yanked, plan.new_parts, download, minutes)


def upgrade(
    engine: str, *, home: PathName | None = None, reporter: Reporter = SILENT, cancel: Event | None = None
) -> Upgraded:
    """Install the newest release, with the options and the key that the live one was installed with."""
    with given.call(reporter, cancel) as reporting:
        name, place = given.engine_in(engine, home)
        installed = upgrading.upgrade(name, place, reporting)
        passed_over = tuple(f"{each.part}: {each.reason}" for each in installed.failures)
        return Upgraded(install_info(summary.describe(installed.record, place)), installed.changed, passed_over)


def rollback(
    engine: str, *, home: PathName | None = None, reporter: Reporter = SILENT, cancel: Event | None = None
) -> InstallInfo:
    """Go back to the install before the live one."""
    with given.call(reporter, cancel) as reporting:
        name, place = given.engine_in(engine, home)
        return install_info(summary.describe(upgrading.rollback(name, place, reporting), place))


def remove(
    engine: str, *, home: PathName | None = None, reporter: Reporter = SILENT, cancel: Event | None = None
) -> Removed:
    """Remove every install of an engine, and its links."""
    with given.call(reporter, cancel) as reporting:
        freed = cleanup.remove(*given.engine_in(engine, home), reporting)
    return Removed(freed.bytes, tuple(freed.to_json()["running"]), tuple(map(Path, freed.left)))


def verify(
    engine: str,
    *,
    models: Sequence[PathName] = (),
    repair: bool = False,
    offline: bool = False,
    home: PathName | None = None,
    reporter: Reporter = SILENT,
    cancel: Event | None = None,
) -> Verified:
    """Raises `IntegrityError` for damaged files, and `NothingFitsError` if the device test fails."""
    with given.call(reporter, cancel) as reporting:
        name, place = given.engine_in(engine, home)
        files = verifying.model_files(name, place, reporting, given.models(models), is_offline=offline)
        verified = verifying.verify(name, place, reporting, models=files, repair=repair, is_offline=offline)
        return Verified(
            install_info(summary.describe(verified.record, place)),
            repaired=tuple(verified.repaired),
            devices=tuple(device for proof in verified.proofs for device in proof.devices.values()),
            notes=tuple(note for proof in verified.proofs for note in proof.notes),
        )


def pull(
    engine: str,
    model: PathName,
    *,
    project: PathName | None = None,
    offline: bool = False,
    home: PathName | None = None,
    reporter: Reporter = SILENT,
    cancel: Event | None = None,
) -> tuple[Path, ...]:
    """A model's files, downloaded if they are not yet here. The engine need not be installed."""
    with given.call(reporter, cancel) as reporting:
        given.check_text(engine=engine)
        described = pulling.described_engine(engine, given.home(home), given.optional_path("project", project))
        files = pulling.pull(described, [given.path_or_name("model", model)], reporting, is_offline=offline)
        return tuple(file.absolute() for file in files)


def audit(
    path: PathName,
    *,
    host: HostLike | None = None,
    expect: str | None = None,
    project: PathName | None = None,
    reporter: Reporter = SILENT,
    cancel: Event | None = None,
) -> AuditReport:
    """What a file, tree, package or image requires. With `host` or `expect`, the report's `fits` is the verdict."""
    with given.call(reporter, cancel) as reporting:
        given.check_text(expect=expect)
        profile = None if host is None else given.host(host)
        variants = Project.load(given.optional_path("project", project)).variants
        expected = auditing.expectation(expect, variants)
        platform = profile.platform if profile else None
        with inputs.opened(given.path_or_name("path", path), Path(gettempdir()), reporting, platform) as files:
            return auditing.audit(files, variants, profile, expected, reporting)
