"""Runs the five steps, for `install`, `upgrade`, `verify`, `tune` and `export` alike.

    resolve(request) -> select(hosts, parts) -> assemble(plan) -> prove(directory) -> activate(directory)

One directory goes through the last three steps. Every candidate is tested in it, and then it is renamed into place.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from variantkit.errors import InputError, OutOfReachError, VariantkitError
from variantkit.home import store
from variantkit.home.home import Home
from variantkit.install.activate import Installed, activate
from variantkit.install.assemble import assembling
from variantkit.install.candidates import BuiltUnfitError, Stage, assemble_best
from variantkit.install.options import InstallRequest
from variantkit.install.remembered_models import models_to_test, remembering_models
from variantkit.install.requirements import write_lock
from variantkit.install.resolve import Resolved, resolve
from variantkit.model.install.cost import Cost
from variantkit.model.policy.toolchain import AUTO_TOOLCHAIN, PORTABLE_TOOLCHAIN
from variantkit.model.release.part import Part
from variantkit.model.verdict import Cause
from variantkit.repo.access import SOURCE, UPSTREAM
from variantkit.reporter import Reporter
from variantkit.select import Selection
from variantkit.system.machine import own_platform

_LONG_COMPILE_MINUTES = 2


def install(request: InstallRequest, home: Home, reporter: Reporter) -> Installed:
    """All five steps."""
    if request.hosts and request.models:
        message = "--model runs the engine on this machine, and --host installs for another."
        raise InputError(message, "Run `variantkit verify --model` on that machine.")
    if request.is_remembered:
        reporter.note(f"Installing from {request.origin.reference}, as before. --from names another place.")
    if request.is_locked:
        reporter.note(request.lock_note)
    resolved = remembering_models(resolve(request, home, reporter))
    try:
        installed = install_resolved(resolved)
    except OutOfReachError as error:
        if not _may_turn_to_upstream(resolved):
            raise
        reporter.warn(f"Nothing can be compiled here, so upstream's binaries are installed. {error.message}")
        origin = request.origin.model_copy(update={"reference": UPSTREAM})
        return install(replace(request, origin=origin), home, reporter)
    if request.write_lock:
        write_lock(request.write_lock, installed.record, resolved.source.pinned_files)
    return installed


def _may_turn_to_upstream(resolved: Resolved) -> bool:
    """Whether a build was only the default, and needed a compiler that this machine does not have."""
    request, origin = resolved.request, resolved.request.origin
    is_plain = origin.is_default and origin.toolchain == AUTO_TOOLCHAIN and not (request.hosts or request.version)
    if origin.reference != SOURCE or not is_plain or origin.trust:
        return False
    core = next(part for part in resolved.source.candidates if part.kind == "core")
    return core.toolchain == PORTABLE_TOOLCHAIN and bool(resolved.releases and resolved.releases.serves(core.platform))


def install_resolved(resolved: Resolved) -> Installed:
    """Steps two to five, for a command that has its own way to decide which release it wants."""
    with proven(resolved) as stage:
        return activate(stage)


@contextmanager
def proven(resolved: Resolved, prepare: Callable[[Resolved], Resolved] = lambda resolved: resolved) -> Iterator[Stage]:
    """Steps two to four. The stage's directory then holds the best candidate.

    `prepare` may change or refuse what was resolved, before anything is fetched.
    """
    with ExitStack() as stack:

        def attempt(resolved: Resolved) -> Stage:
            stage = stack.enter_context(staging(prepare(resolved)))
            assemble_best(stage)
            return stage

        try:
            stage = attempt(resolved)
        except BuiltUnfitError as error:
            # Only the built files show whether this machine's compiler needs newer libraries than another host has.
            if error.refusal.cause != Cause.LIBRARIES or not resolved.source.has_portable_fallback:
                raise
            stack.close()
            resolved.reporter.note(f"{error.message} Building with the portable toolchain instead.")
            origin = resolved.request.origin.model_copy(update={"toolchain": PORTABLE_TOOLCHAIN})
            stage = attempt(resolve(replace(resolved.request, origin=origin), resolved.home, resolved.reporter))
        yield stage


def _mention_upstream(resolved: Resolved, parts: Sequence[Part]) -> None:
    request, releases = resolved.request, resolved.releases
    if releases is None or request.origin.reference != SOURCE or request.origin.changes:
        return
    is_served = all(releases.serves(resolved.hosts[0].platform, part.runtime) for part in parts)
    if is_served and resolved.source.cost(parts).minutes(resolved.source.cores) >= _LONG_COMPILE_MINUTES:
        resolved.reporter.note("`--from upstream` is ready at once, but what is compiled here runs faster.")


@contextmanager
def staging(resolved: Resolved) -> Iterator[Stage]:
    """Step two, and an empty directory for the candidates. The home is locked until the block ends."""
    request, source, home, reporter = resolved.request, resolved.source, resolved.home, resolved.reporter
    selections = resolved.select_measured()
    models = models_to_test(resolved)
    store.require_executable(home.root, "VARIANTKIT_HOME")
    for number, selection in enumerate(selections, start=1):
        for warning in selection.warnings:
            reporter.warn(f"{warning} (host {number} of {len(selections)})." if len(selections) > 1 else f"{warning}.")
    source.announce(resolved.first_choice(selections))
    _mention_upstream(resolved, resolved.first_choice(selections))
    if source.fetch_optional():
        selections = resolved.select()
    with home.changing(reporter):
        name = "export" if request.is_export else home.next_id(request.engine, source.engine.release)
        with assembling(source, name) as directory:
            yield Stage(resolved, selections, directory, models)


def select(request: InstallRequest, home: Home, reporter: Reporter) -> Selection:
    """Steps one and two. Nothing is fetched."""
    return resolve(request, home, reporter, dry=True).select()[0]


@dataclass(frozen=True)
class Preview:
    release: str
    selection: Selection
    is_by_name: bool
    """Whether an archive's name stands in for its bytes."""
    cost: Cost | None = None
    """None if this machine cannot install the selection."""
    cores: int = 1
    obstacle: str | None = None
    """Why it cannot."""


def preview(request: InstallRequest, home: Home, reporter: Reporter) -> Preview:
    """Like `select`, and with what `install` would download and compile on this machine."""
    resolved = resolve(request, home, reporter, dry=True)
    selection = own = resolved.select()[0]
    is_by_name = bool(resolved.source.unmeasured(resolved.first_choice([selection])))
    chosen = Preview(resolved.source.engine.release, selection, is_by_name)
    try:
        if request.hosts and request.origin.reference == SOURCE:
            resolved = resolve(request, home, reporter)
            own = resolved.select()[0]
        if selection.gpus and (name := selection.gpus[0].part.name) not in [gpu.part.name for gpu in own.gpus[:1]]:
            reasons = (each.reason for each in own.rejected if each.part == name)
            return replace(chosen, obstacle=f"{name}: {next(reasons, 'the toolkit here builds another part')}.")
        cost = resolved.source.cost(resolved.first_choice([own]))
        resolved.source.check(cost)
    except VariantkitError as error:
        is_other_platform = resolved.hosts[0].platform != own_platform()
        hint = "Run `variantkit install` on that machine, or use --from REF." if is_other_platform else error.hint
        return replace(chosen, obstacle=f"{error.message} {hint}".strip())
    return replace(chosen, cost=cost, cores=resolved.source.cores)
