"""`variantkit select` and `install`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from variantkit.errors import InputError, VariantkitError
from variantkit.home import store
from variantkit.home.home import Home
from variantkit.home.logins import remember_login
from variantkit.install.activate import activate, record_of
from variantkit.install.candidates import CandidateTester
from variantkit.install.fleet import BuiltUnfitError, FleetAssembler
from variantkit.install.launch_table import for_any_machine
from variantkit.install.options import InstallRequest
from variantkit.install.requirements import write_lock
from variantkit.install.resolve import Resolved, resolve
from variantkit.model.install.cost import Cost
from variantkit.model.install.record import InstallPlan, InstallRecord
from variantkit.model.policy.toolchain import PORTABLE_TOOLCHAIN
from variantkit.model.verdict import Cause
from variantkit.repo.access import SOURCE
from variantkit.reporter import Reporter
from variantkit.select import Rejection, Selection
from variantkit.system.machine import own_platform
from variantkit.weights.models import pull_for_test

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Installed:
    record: InstallRecord
    launcher: Path
    changed: bool
    failures: Sequence[Rejection] = ()
    """Candidates that ranked higher and did not pass."""
    notes: Sequence[str] = ()


def select(request: InstallRequest, home: Home, reporter: Reporter) -> Selection:
    return resolve(request, home, reporter, dry=True).select()[0]


@dataclass(frozen=True)
class Preview:
    selection: Selection
    cost: Cost | None = None
    """None if this machine cannot install that choice."""
    cores: int = 1
    obstacle: str | None = None
    """Why it cannot."""


def preview(request: InstallRequest, home: Home, reporter: Reporter) -> Preview:
    """The selection, with what `install` would spend on it here."""
    resolved = resolve(request, home, reporter, dry=True)
    selection = own = resolved.select()[0]
    try:
        if request.hosts and request.origin.reference == SOURCE:
            resolved = resolve(request, home, reporter)
            own = resolved.select()[0]
        if selection.gpus and (name := selection.gpus[0].part.name) not in [gpu.part.name for gpu in own.gpus[:1]]:
            reasons = (each.reason for each in own.rejected if each.part == name)
            return Preview(selection, obstacle=f"{name}: {next(reasons, 'the toolkit here builds another part')}.")
        cost = resolved.source.cost(resolved.first_choice([own]))
        resolved.source.check(cost)
    except VariantkitError as error:
        is_foreign = resolved.hosts[0].platform != own_platform()
        hint = "Run `variantkit install` on that machine, or use --from REF." if is_foreign else error.hint
        return Preview(selection, obstacle=f"{error.message} {hint}".strip())
    return Preview(selection, cost, resolved.source.cores)


def with_fitting_toolchain(
    request: InstallRequest, home: Home, reporter: Reporter, work: Callable[[Resolved, Reporter], _Result]
) -> _Result:
    """Only the bytes tell whether this machine's compiler needs newer libraries than another host has."""
    resolved = resolve(request, home, reporter)
    try:
        return work(resolved, reporter)
    except BuiltUnfitError as error:
        if error.refusal.cause != Cause.LIBRARIES or not resolved.source.has_portable_fallback:
            raise
        reporter.note(f"{error.message} Building with the portable toolchain instead.")
    origin = request.origin.model_copy(update={"toolchain": PORTABLE_TOOLCHAIN})
    return work(resolve(replace(request, origin=origin), home, reporter), reporter)


def install(request: InstallRequest, home: Home, reporter: Reporter) -> Installed:
    if request.hosts and request.wanted_models:
        raise InputError(
            "--model runs the engine here, and --host installs for elsewhere.", "Use `verify --model` there."
        )
    if request.is_remembered:
        reporter.note(f"Installing from {request.origin.reference}, as before. --from names another place.")
    installed = with_fitting_toolchain(request, home, reporter, install_resolved)
    if request.write_lock:
        write_lock(request.write_lock, installed.record)
    return installed


def _with_model_files(resolved: Resolved, reporter: Reporter) -> Resolved:
    request, engine = resolved.request, resolved.source.engine
    files = pull_for_test(
        engine, request.origin.project, request.wanted_models, reporter, is_offline=request.is_offline
    )
    return replace(resolved, request=replace(request, models=files))


@dataclass(frozen=True)
class Chosen:
    contents: InstallPlan
    failures: Sequence[Rejection]
    notes: Sequence[str]


def prepared(resolved: Resolved, selections: Sequence[Selection], reporter: Reporter) -> Sequence[Selection]:
    """Says what the selections will cost, and returns them as they stand once what is optional has been fetched."""
    store.require_executable(resolved.source.home.root, "VARIANTKIT_HOME")
    for number, selection in enumerate(selections, start=1):
        for warning in selection.warnings:
            reporter.warn(f"{warning} (host {number} of {len(selections)})." if len(selections) > 1 else f"{warning}.")
    resolved.source.announce(resolved.first_choice(selections))
    return resolved.select() if resolved.source.fetch_optional() else selections


def choose(resolved: Resolved, selections: Sequence[Selection], reporter: Reporter) -> Chosen:
    """The best that passes here, or for other hosts, the best that can be had."""
    if resolved.request.hosts:
        fleet = FleetAssembler(resolved, selections, reporter)
        return Chosen(fleet.contents(), fleet.failures, ())
    tester = CandidateTester(resolved, selections[0], reporter)
    return Chosen(tester.best_passing(), tester.failures, tester.notes)


def _is_same_release(live: InstallRecord, resolved: Resolved) -> bool:
    return (live.origin.reference, live.digest) == (resolved.request.origin.reference, resolved.source.digest)


def install_resolved(resolved: Resolved, reporter: Reporter) -> Installed:
    selections: Sequence[Selection] = resolved.select()
    resolved = _with_model_files(resolved, reporter)
    request, source, home = resolved.request, resolved.source, resolved.source.home
    selections = prepared(resolved, selections, reporter)
    with home.changing(reporter):
        chosen = choose(resolved, selections, reporter)
        contents = chosen.contents
        if request.preferences.all_levels or len(request.hosts) > 1:
            contents = for_any_machine(contents, resolved, failed=[each.part for each in chosen.failures])
        if resolved.seen_as:
            home.remember(resolved.seen_as, source.engine.release, resolved.yanked_past)
        if resolved.repository and (login := resolved.repository.accepted_login):
            remember_login(home, request.origin.reference, login)
        if (live := home.find_live(request.engine)) and _is_same_release(live, resolved):
            # So that a new requirement alone does not make a new install, and push the earlier one out.
            home.amend(live, live.origin.with_requirements_of(request.origin))
        record, changed = activate(record_of(contents, resolved, request.hosts), source, reporter)
    return Installed(record, home.launcher(request.engine), changed, chosen.failures, chosen.notes)
