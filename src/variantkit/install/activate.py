"""Step five: the directory that was proven is renamed into the home, and becomes the live install."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.home import store
from variantkit.home.logins import remember_login
from variantkit.install.assemble import Assembly, generated_records
from variantkit.install.candidates import Stage
from variantkit.install.resolve import Resolved
from variantkit.launcher.loader_settings import conf
from variantkit.model.install.record import InstallRecord
from variantkit.select import Rejection


@dataclass(frozen=True)
class Installed:
    """The result of `install`."""

    record: InstallRecord
    """The contents of the live install's install.json."""
    launcher: Path
    """The launcher that starts the engine's default program. Its path stays the same across upgrades."""
    changed: bool
    """False if the same install was live already."""
    failures: Sequence[Rejection] = ()
    """The candidates that were tried and given up, each with its `part` and the `reason`."""
    notes: Sequence[str] = ()
    """What the tests said of the candidate that passed."""


def activate(stage: Stage) -> Installed:
    resolved, plan = stage.resolved, stage.directory.plan
    request = resolved.request
    _remember_origin(resolved)
    record = InstallRecord(
        id=stage.directory.root.name,
        engine=plan.engine,
        parts=plan.parts,
        launch=plan.launch,
        digest=resolved.source.digest,
        origin=request.origin,
        request=request.preferences,
        hosts=resolved.installed.hosts if resolved.installed else tuple(request.hosts),
        proven=not request.hosts,
    )
    live = make_live(stage.directory, record)
    return Installed(live, resolved.home.launcher(request.engine), live.id == record.id, stage.failures, stage.notes)


def make_live(directory: Assembly, record: InstallRecord) -> InstallRecord:
    """Returns the live install. That is the earlier one, if it is intact and the same. The home must be locked."""
    home, reporter, engine = directory.source.home, directory.source.reporter, record.engine.name
    live, earlier = home.find_live(engine), home.earlier(engine)
    previous = earlier.name if earlier else None
    if live and not store.damaged(home.directory(engine, live.id), live.files):
        if _is_same(record, live) or _is_same_but_untested(record, live):
            home.switch(engine, live.id, reporter)
            return live
        previous = live.id
    record = _named(record, directory.root.name, previous)
    home.add_and_switch(directory.root, record, reporter)
    return record


def _remember_origin(resolved: Resolved) -> None:
    """Saves what later commands need in order to ask the same repository safely."""
    home, origin, source = resolved.home, resolved.request.origin, resolved.source
    if resolved.seen_as:
        home.remember(resolved.seen_as, source.engine.release, resolved.yanked_past)
    if resolved.repository and (login := resolved.repository.accepted_login):
        remember_login(home, origin.reference, login)
    live = home.find_live(resolved.request.engine)
    if live and (live.origin.reference, live.digest) == (origin.reference, source.digest):
        # Otherwise a new key or lock file alone would make a new install, and `gc` would then delete the earlier one.
        home.amend(live, live.origin.with_requirements_of(origin))


def _named(record: InstallRecord, name: str, previous: str | None) -> InstallRecord:
    return record.model_copy(update={"id": name, "previous": previous, "generated": generated_records(record, name)})


def _is_same(record: InstallRecord, live: InstallRecord) -> bool:
    return _named(record, live.id, live.previous) == live


def _is_same_but_untested(record: InstallRecord, live: InstallRecord) -> bool:
    """Whether `verify` has already tested the same files and the same table, so that its result is worth keeping."""
    if record.proven or record.launch.table is None:
        return False
    as_tested = record.model_copy(update={"launch": live.launch, "proven": live.proven, "parts": live.parts})
    return set(record.files) <= set(live.files) and conf(record) == conf(live) and _is_same(as_tested, live)
