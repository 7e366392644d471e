"""`variantkit select` and `install`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.errors import InputError
from variantkit.events import Reporter
from variantkit.install import store
from variantkit.install.activate import activate, record_of
from variantkit.install.candidates import CandidateTester
from variantkit.install.fleet import contents_for_hosts
from variantkit.install.home import Home
from variantkit.install.inference import check_models
from variantkit.install.lock_file import write_lock
from variantkit.install.options import InstallRequest
from variantkit.install.resolve import Resolved, resolve
from variantkit.model.record import Record
from variantkit.select import Rejection, Selection


@dataclass(frozen=True)
class Installed:
    record: Record
    launcher: Path
    changed: bool
    failures: Sequence[Rejection] = ()
    """Candidates that ranked higher and did not pass."""
    notes: Sequence[str] = ()


def select(request: InstallRequest, home: Home, reporter: Reporter) -> Selection:
    return resolve(request, home, reporter, dry=True).select()[0]


def install(request: InstallRequest, home: Home, reporter: Reporter) -> Installed:
    if request.hosts and request.models:
        raise InputError(
            "--model runs the engine here, and --host installs for elsewhere.", "Use `verify --model` there."
        )
    installed = install_resolved(resolve(request, home, reporter), reporter)
    if request.write_lock:
        write_lock(request.write_lock, installed.record)
    return installed


def install_resolved(resolved: Resolved, reporter: Reporter) -> Installed:
    request, source, home = resolved.request, resolved.source, resolved.source.home
    check_models(source.engine, request.models)
    selections = resolved.select()
    store.require_executable(home.root, "VARIANTKIT_HOME")
    for warning in dict.fromkeys(warning for selection in selections for warning in selection.warnings):
        reporter.warn(f"{warning}.")
    tester = CandidateTester(resolved, selections[0], reporter)
    with home.changing(reporter):
        contents = contents_for_hosts(resolved, selections, reporter) if request.hosts else tester.best_passing()
        if resolved.seen_as:
            home.remember(resolved.seen_as, source.engine.release)
        record, changed = activate(record_of(contents, resolved, request.hosts), source, reporter)
    return Installed(record, home.launcher(request.engine), changed, tester.failures, tester.notes)
