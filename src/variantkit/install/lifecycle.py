"""upgrade and rollback."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from variantkit.errors import IntegrityError, NotFoundError, VariantkitError
from variantkit.events import Reporter
from variantkit.install import store
from variantkit.install.home import Home
from variantkit.install.install import Installed, install_resolved
from variantkit.install.options import InstallRequest
from variantkit.install.resolve import Resolved, resolve
from variantkit.model.record import Record
from variantkit.model.versions import is_older_release, is_prerelease


def _resolve_newest(live: Record, home: Home, reporter: Reporter) -> Resolved:
    request = InstallRequest.like(live)
    if not live.digest or not is_prerelease(live.engine.version):
        return resolve(request, home, reporter)
    # A pre-release was asked for, so it stays until a final release has passed it.
    with suppress(NotFoundError):
        final = resolve(request, home, reporter)
        if not is_older_release(final.source.engine.release, live.engine.release):
            return final
    return resolve(replace(request, version=live.engine.version), home, reporter)


def upgrade(engines: Sequence[str], home: Home, reporter: Reporter) -> tuple[list[Installed], list[VariantkitError]]:
    """Those named, or else all. One that fails does not stop the rest."""
    results, errors = [], []
    for engine in list(map(home.engine_named, engines)) or home.engines():
        try:
            results.append(install_resolved(_resolve_newest(home.live(engine), home, reporter), reporter))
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
        home.switch(engine, record.id, reporter)
    return record
