"""upgrade and rollback."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from variantkit.errors import IntegrityError, NotFoundError, VariantkitError
from variantkit.events import SILENT, Reporter
from variantkit.install import store
from variantkit.install.home import Home
from variantkit.install.install import Installed, install_resolved
from variantkit.install.logins import open_origin
from variantkit.install.options import InstallRequest
from variantkit.install.requirements import after_rollback, build_id, pin_of
from variantkit.install.resolve import Resolved, resolve
from variantkit.install.yanks import YankFinder
from variantkit.model.channels import STABLE
from variantkit.model.record import Record
from variantkit.model.versions import is_older_release, is_prerelease
from variantkit.oci.tags import hold_tag, promotion_tag

ResultT = TypeVar("ResultT")


def _is_ahead_by_choice(live: Record, home: Home, reporter: Reporter) -> bool:
    """Whether it is a pre-release or an unpromoted release, which can be had only by name."""
    if live.digest is None or live.origin.channel:
        return False
    repository = open_origin(live.origin.reference, home, reporter=reporter)
    name, release = live.engine.name, live.engine.release
    is_held = repository.tagged_digest(hold_tag(name, release))
    is_unpromoted = is_held and not repository.tagged_digest(promotion_tag(name, release, STABLE))
    return bool(is_prerelease(release) or is_unpromoted)


def yank_of(live: Record, home: Home) -> str | None:
    return YankFinder(home, SILENT).reason(live)


def _warn_if_yanked(record: Record, home: Home, reporter: Reporter) -> bool:
    if reason := yank_of(record, home):
        reporter.warn(f"{record.engine.name} {record.engine.release} is yanked: {reason}")
    return bool(reason)


def _resolve_newest(live: Record, home: Home, reporter: Reporter, *, is_yanked: bool) -> Resolved:
    request = InstallRequest.like(live)
    if pin := pin_of(live):
        reporter.note(f"{live.engine.name} is locked to {pin.release} by {live.origin.lock}.")
        return resolve(replace(request, version=pin.release, digest=pin.digest), home, reporter)
    if is_yanked or not _is_ahead_by_choice(live, home, reporter):
        return resolve(request, home, reporter)
    # It was asked for, so it stays until the stable channel has passed it.
    with suppress(NotFoundError):
        stable = resolve(request, home, reporter)
        if not is_older_release(stable.source.engine.release, live.engine.release):
            return stable
    version = live.engine.version if is_prerelease(live.engine.version) else live.engine.release
    return resolve(replace(request, version=version), home, reporter)


def resolve_upgrade(live: Record, home: Home, reporter: Reporter, *, is_yanked: bool) -> Resolved | None:
    """None if all that is offered was rolled back. A yank overrules that: it is the publisher's word."""
    resolved = _resolve_newest(live, home, reporter, is_yanked=is_yanked)
    offered = resolved.source
    names = {offered.engine.release, build_id(offered.digest, offered.candidates)}
    if is_yanked or names.isdisjoint(live.origin.rolled_back or ()):
        return resolved
    name, release = offered.engine.name, offered.engine.release
    reporter.note(f"Skipping {name} {release}, which was rolled back. To take it: variantkit install {name}@{release}")
    if live.has_loader:
        return None
    return resolve(replace(InstallRequest.like(live), version=live.engine.release, digest=live.digest), home, reporter)


def upgrade(engine: str, home: Home, reporter: Reporter) -> Installed:
    live = home.live(engine)
    resolved = resolve_upgrade(live, home, reporter, is_yanked=_warn_if_yanked(live, home, reporter))
    return install_resolved(resolved, reporter) if resolved else Installed(live, home.launcher(engine), changed=False)


def for_each(
    step: Callable[[str, Home, Reporter], ResultT], engines: Sequence[str], home: Home, reporter: Reporter
) -> tuple[list[ResultT], list[VariantkitError]]:
    """Those named, or else all. One that fails does not stop the rest."""
    results, errors = [], []
    for engine in list(map(home.engine_named, engines)) or home.engines():
        try:
            results.append(step(engine, home, reporter))
        except VariantkitError as error:
            errors.append(error)
    return results, errors


def rollback(engine: str, home: Home, reporter: Reporter) -> Record:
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
