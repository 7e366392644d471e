"""`variantkit upgrade`, its dry run, and `rollback`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from variantkit.errors import IntegrityError, NotFoundError, VariantkitError
from variantkit.home import store
from variantkit.home.home import Home
from variantkit.home.logins import open_origin
from variantkit.install.activate import Installed
from variantkit.install.driver import install_resolved
from variantkit.install.options import InstallRequest
from variantkit.install.requirements import after_rollback, build_id, pin_of
from variantkit.install.resolve import Resolved, resolve
from variantkit.install.yanks import YankFinder, yank_warning
from variantkit.model.install.cost import Cost
from variantkit.model.install.record import InstallRecord
from variantkit.model.release.tags import hold_tag, promotion_tag
from variantkit.model.release.versions import STABLE, is_earlier_tag, is_older_release, is_prerelease
from variantkit.repo.access import UPSTREAM, is_repository
from variantkit.reporter import SILENT, Reporter

ResultT = TypeVar("ResultT")


def _is_ahead_by_choice(live: InstallRecord, home: Home, reporter: Reporter) -> bool:
    """Whether it is a pre-release or an unpromoted release, which can be had only by name."""
    if not is_repository(live.origin.reference) or live.origin.channel:
        return False
    repository = open_origin(live.origin.reference, home, reporter=reporter)
    name, release = live.engine.name, live.engine.release
    was_not_promoted_at_first = repository.tagged_digest(hold_tag(name, release))
    is_unpromoted = was_not_promoted_at_first and not repository.tagged_digest(promotion_tag(name, release, STABLE))
    return bool(is_prerelease(release) or is_unpromoted)


def yank_of(live: InstallRecord, home: Home) -> str | None:
    return YankFinder(home, SILENT).reason(live)


def _warn_if_yanked(record: InstallRecord, home: Home, reporter: Reporter) -> bool:
    if reason := yank_of(record, home):
        reporter.warn(yank_warning(record.engine, reason))
    return bool(reason)


def _resolve_newest(live: InstallRecord, home: Home, reporter: Reporter, *, is_yanked: bool, dry: bool) -> Resolved:
    request = InstallRequest.like(live)
    if pin := pin_of(live):
        locked = replace(request, version=pin.release, digest=pin.digest, pinned_files=pin.files, is_locked=True)
        reporter.note(locked.lock_note)
        return resolve(locked, home, reporter)
    if live.origin.reference == UPSTREAM:
        newest = resolve(request, home, reporter, dry=True).source
        is_no_newer = newest.digest == live.digest or is_earlier_tag(newest.engine.version, live.engine.version)
        version = (live if is_no_newer else newest).engine.version
        return resolve(replace(request, version=version), home, reporter, dry=dry and not is_no_newer)
    if is_yanked or not _is_ahead_by_choice(live, home, reporter):
        return resolve(request, home, reporter)
    # It was asked for, so it stays until the stable channel has passed it.
    with suppress(NotFoundError):
        stable = resolve(request, home, reporter)
        if not is_older_release(stable.source.engine.release, live.engine.release):
            return stable
    version = live.engine.version if is_prerelease(live.engine.version) else live.engine.release
    return resolve(replace(request, version=version), home, reporter)


def resolve_upgrade(
    live: InstallRecord, home: Home, reporter: Reporter, *, is_yanked: bool, dry: bool = False
) -> Resolved | None:
    """None if the user has rolled back from the release on offer, unless the live release is yanked."""
    resolved = _resolve_newest(live, home, reporter, is_yanked=is_yanked, dry=dry)
    offered = resolved.source
    names = {offered.engine.release, build_id(offered.digest, offered.candidates)}
    if is_yanked or names.isdisjoint(live.origin.rolled_back):
        return resolved
    name, release = offered.engine.name, offered.engine.release
    reporter.note(f"Skipping {name} {release}, which was rolled back. To take it: variantkit install {name}@{release}")
    # An install that lacks the loader still gains it.
    return None if live.has_loader else resolve(InstallRequest.same_as(live), home, reporter)


def upgrade(engine: str, home: Home, reporter: Reporter) -> Installed:
    live = home.live(engine)
    resolved = resolve_upgrade(live, home, reporter, is_yanked=_warn_if_yanked(live, home, reporter))
    return install_resolved(resolved) if resolved else Installed(live, home.launcher(engine), changed=False)


def for_each(
    step: Callable[[str, Home, Reporter], ResultT], engines: Sequence[str], home: Home, reporter: Reporter
) -> tuple[list[ResultT], list[VariantkitError]]:
    """Runs `step` on the named engines, or else on all. One that fails does not stop the rest."""
    results, errors = [], []
    for engine in list(map(home.engine_named, engines)) or home.engines():
        try:
            results.append(step(engine, home, reporter))
        except VariantkitError as error:
            errors.append(error)
    return results, errors


def rollback(engine: str, home: Home, reporter: Reporter) -> InstallRecord:
    home.require_installed(engine)
    with home.changing(reporter):
        hint = f"Name the version that you want: variantkit install {engine}@VERSION"
        directory = home.earlier(engine)
        if directory is None:
            home.live(engine)  # if that is damaged, it is what the user needs to hear
            raise VariantkitError(f"There is no earlier install of {engine}.", hint)
        record = home.read(directory)
        if damaged := store.damaged(directory, record.files):
            message = f"The earlier install is damaged ({directory / damaged[0]}), so the current one stays."
            raise IntegrityError(message, hint)
        if left := home.latest(engine):
            record = home.amend(record, after_rollback(record, left))
        home.switch(engine, record.id, reporter)
    _warn_if_yanked(record, home, reporter)
    return record


@dataclass(frozen=True)
class UpgradePlan:
    engine: str
    installed: str
    offered: str
    is_current: bool
    yanked: str | None
    """Why the installed release was withdrawn."""
    new_parts: tuple[str, ...] = ()
    """If each best candidate passes its test."""
    dropped_parts: tuple[str, ...] = ()
    new_programs: tuple[str, ...] = ()
    dropped_programs: tuple[str, ...] = ()
    cost: Cost = field(default_factory=Cost)
    cores: int = 1

    def to_json(self) -> dict[str, Any]:
        facts = {name: value for name, value in vars(self).items() if name not in ("is_current", "cores")}
        return facts | {"up_to_date": self.is_current, "cost": self.cost.to_json(self.cores)}


def plan_upgrade(engine: str, home: Home, reporter: Reporter) -> UpgradePlan:
    live = home.live(engine)
    yanked, release = yank_of(live, home), live.engine.release
    resolved = resolve_upgrade(live, home, reporter, is_yanked=bool(yanked), dry=True)
    if resolved is None:
        return UpgradePlan(engine, release, release, is_current=True, yanked=None)
    source, wanted = resolved.source, resolved.first_choice(resolved.select())
    cost = source.cost(wanted)
    source.check(cost)
    if source.engine.release != release and source.unmeasured(wanted):  # only the download says what it holds
        offered = source.engine.release
        return UpgradePlan(engine, release, offered, is_current=False, yanked=yanked, cost=cost, cores=source.cores)
    present = [each.part for each in live.parts]
    present_keys, wanted_names = {part.key for part in present}, {part.name for part in wanted}
    new_parts = tuple(dict.fromkeys(part.name for part in wanted if part.key not in present_keys))
    dropped_parts = tuple(part.name for part in present if part.name not in wanted_names)
    is_same_release = (source.engine, source.digest) == (live.engine, live.digest)
    return UpgradePlan(
        engine=engine,
        installed=release,
        offered=source.engine.release,
        is_current=is_same_release and live.has_loader and not new_parts and not dropped_parts,
        yanked=yanked,
        new_parts=new_parts,
        dropped_parts=dropped_parts,
        new_programs=tuple(name for name in source.engine.programs if name not in live.engine.programs),
        dropped_programs=tuple(name for name in live.engine.programs if name not in source.engine.programs),
        cost=cost,
        cores=source.cores,
    )
