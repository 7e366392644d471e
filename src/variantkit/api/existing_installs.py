"""The functions that look after what is installed."""

from collections.abc import Sequence
from pathlib import Path
from threading import Event

from variantkit.api import arguments as given
from variantkit.api.arguments import PathName
from variantkit.api.results import AvailableUpgrade, InstallInfo, Removed, Upgraded, Verified, install_info
from variantkit.manage import cleanup, summary
from variantkit.manage import upgrade as upgrading
from variantkit.manage import verify as verifying
from variantkit.reporter import SILENT, Reporter


def list_installed(
    *, home: PathName | None = None, reporter: Reporter = SILENT, cancel: Event | None = None
) -> list[InstallInfo]:
    """Lists the installs by engine, each engine's live one first.

    It asks the repository that each came from whether its release is yanked.

    Args:
        home: The directory that holds the installs. By default, `VARIANTKIT_HOME` or the user's data directory.
        reporter: Receives messages and progress. By default they are dropped.
        cancel: Set this event from any thread to end the call with `CancelledError`.

    """
    with given.call(reporter, cancel) as reporting:
        return list(map(install_info, summary.installed(given.home(home), reporting)))


def check_upgrade(
    engine: str, *, home: PathName | None = None, reporter: Reporter = SILENT, cancel: Event | None = None
) -> AvailableUpgrade | None:
    """Says what `upgrade` would install, or returns None if the engine is up to date. It changes nothing.

    Args:
        engine: The name of an installed engine, such as `whisper`.
        home: The directory that holds the installs. By default, `VARIANTKIT_HOME` or the user's data directory.
        reporter: Receives messages and progress. By default they are dropped.
        cancel: Set this event from any thread to end the call with `CancelledError`.

    """
    with given.call(reporter, cancel) as reporting:
        plan = upgrading.plan_upgrade(*given.engine_in(engine, home), reporting)
    if plan.is_current:
        return None
    download, minutes = plan.cost.download_bytes, plan.cost.minutes(plan.cores)
    return AvailableUpgrade(plan.installed, plan.offered, plan.yanked, plan.new_parts, download, minutes)


def upgrade(
    engine: str, *, home: PathName | None = None, reporter: Reporter = SILENT, cancel: Event | None = None
) -> Upgraded:
    """Installs the newest release, with the options and the key of the current install.

    Args:
        engine: The name of an installed engine, such as `whisper`.
        home: The directory that holds the installs. By default, `VARIANTKIT_HOME` or the user's data directory.
        reporter: Receives messages and progress. By default they are dropped.
        cancel: Set this event from any thread to end the call with `CancelledError`.

    """
    with given.call(reporter, cancel) as reporting:
        name, place = given.engine_in(engine, home)
        installed = upgrading.upgrade(name, place, reporting)
        passed_over = tuple(f"{each.part}: {each.reason}" for each in installed.failures)
        return Upgraded(install_info(summary.describe(installed.record, place)), installed.changed, passed_over)


def rollback(
    engine: str, *, home: PathName | None = None, reporter: Reporter = SILENT, cancel: Event | None = None
) -> InstallInfo:
    """Goes back to the previous install, and returns it. `upgrade` then skips the release that was left.

    Args:
        engine: The name of an installed engine, such as `whisper`.
        home: The directory that holds the installs. By default, `VARIANTKIT_HOME` or the user's data directory.
        reporter: Receives messages and progress. By default they are dropped.
        cancel: Set this event from any thread to end the call with `CancelledError`.

    """
    with given.call(reporter, cancel) as reporting:
        name, place = given.engine_in(engine, home)
        return install_info(summary.describe(upgrading.rollback(name, place, reporting), place))


def remove(
    engine: str, *, home: PathName | None = None, reporter: Reporter = SILENT, cancel: Event | None = None
) -> Removed:
    """Uninstalls an engine: deletes all its installs, and its links on PATH.

    Args:
        engine: The name of an installed engine, such as `whisper`.
        home: The directory that holds the installs. By default, `VARIANTKIT_HOME` or the user's data directory.
        reporter: Receives messages and progress. By default they are dropped.
        cancel: Set this event from any thread to end the call with `CancelledError`.

    """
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
    """Checks that an install's files are intact, and tests it on this machine's CPU and GPU.

    Raises `IntegrityError` for damaged files, and `NothingFitsError` if a test fails.

    Args:
        engine: The name of an installed engine, such as `whisper`.
        models: Also test with a short run of this model, given as its files. A string is a file, a name that the recipe
            lists, or `hf:OWNER/REPO/FILE`. A `Path` is always a file.
        repair: Download or compile damaged files again, instead of raising.
        offline: Download nothing, and use only what this machine has.
        home: The directory that holds the installs. By default, `VARIANTKIT_HOME` or the user's data directory.
        reporter: Receives messages and progress. By default they are dropped.
        cancel: Set this event from any thread to end the call with `CancelledError`.

    """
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
