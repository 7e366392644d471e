"""`variantkit verify`: files against their digests, then the devices."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.errors import IntegrityError, NothingFitsError
from variantkit.home.home import Home
from variantkit.install.activate import activate, record_of
from variantkit.install.candidates import CandidateTester
from variantkit.install.launch_table import as_launched
from variantkit.install.part_source import InstalledParts
from variantkit.install.prove import failure_in, prove, rule_out_bad_model
from variantkit.install.resolve import resolve_installed
from variantkit.manage import repair as repairing
from variantkit.model.install.record import InstallPlan, InstallRecord
from variantkit.reporter import Reporter
from variantkit.selftest.inference import bad_model
from variantkit.selftest.operators import Proof
from variantkit.system.machine import own_platform
from variantkit.weights.models import Model, pull_for_test

_DAMAGE_SHOWN = 5


@dataclass(frozen=True)
class Verified:
    record: InstallRecord
    repaired: list[str]
    proofs: list[Proof]
    settled: bool
    recorded: bool
    """False if the home cannot be written, and so still says that this test is owed."""


class FailedTestError(NothingFitsError):
    """Keeps the results, for a report."""

    def __init__(self, message: str, hint: str, proofs: Sequence[Proof]) -> None:
        super().__init__(message, hint)
        self.proofs = proofs


def _settle(record: InstallRecord, home: Home, reporter: Reporter) -> InstallRecord:
    """Chooses for this machine among the parts that are installed, and keeps the rest for other machines."""
    resolved = resolve_installed(record, home)
    (selection,) = resolved.select()
    for warning in selection.warnings:
        reporter.warn(f"{warning}.")
    with home.changing(reporter):
        tester = CandidateTester(resolved, selection, reporter)
        contents = tester.best_passing(keep=resolved.source.candidates)
        # What fails here must not be looked up again, so then the install becomes this machine's own.
        if record.launch.table and not tester.failures:
            kept = {"table": record.launch.table, "spare": record.launch.spare}
            contents = record.launching(contents.launch.model_copy(update=kept))
        for failure in tester.failures:
            reporter.warn(f"{failure.part} is not used: {failure.reason}.")
        return activate(record_of(contents, resolved, record.hosts), resolved.source, reporter)[0]


def _require_whole(record: InstallRecord, home: Home, damaged: Sequence[str]) -> None:
    if damaged:
        engine, shown = record.engine.name, ", ".join(damaged[:_DAMAGE_SHOWN])
        more = f" and {len(damaged) - _DAMAGE_SHOWN} more" if len(damaged) > _DAMAGE_SHOWN else ""
        message = f"{engine} has missing or changed files in {home.engine_directory(engine)}: {shown}{more}."
        raise IntegrityError(message, f"Run: variantkit verify {engine} --repair")


def _rule_out_bad_model(
    proof: Proof, record: InstallRecord, home: Home, models: Sequence[Path], reporter: Reporter
) -> None:
    if proof.refused_model and not record.gpu:
        raise bad_model(record.engine, models, proof)
    if proof.failure and os.access(home.root, os.W_OK):
        with home.changing(reporter):
            rule_out_bad_model(proof, record, InstalledParts(home, record), models)


def model_files(
    engine: str, home: Home, reporter: Reporter, models: Sequence[Model], *, is_offline: bool = False
) -> list[Path]:
    """For `verify` and `tune`. A lost `current` hides the record, so with that any install's will do."""
    if not models:
        return []
    home.require_installed(engine)
    record = home.find_live(engine) or next(filter(None, map(home.find, home.installs(engine))), None)
    record = record or home.live(engine)
    return pull_for_test(record.engine, record.origin.project, models, reporter, is_offline=is_offline)


def verify(  # noqa: PLR0913
    engine: str,
    home: Home,
    reporter: Reporter,
    *,
    models: Sequence[Path] = (),
    repair: bool = False,
    is_offline: bool = False,
) -> Verified:
    """`models` are from `model_files`."""
    relinked = ["current"] if repair and repairing.relink_only_install(engine, home, reporter) else []
    record = home.live(engine)
    damaged = repairing.damaged_paths(record, home)
    if damaged and repair:
        record = repairing.repair(record, home, reporter, is_offline=is_offline)
    else:
        _require_whole(record, home, damaged)
    is_writable = os.access(home.root, os.W_OK)
    can_settle = is_writable and record.cpu.platform == own_platform()
    before = record.id
    tested: InstallPlan = record
    # An earlier variantkit installed some packed binaries with no self-test. Assembling them again adds one.
    if (record.hosts or record.launch.table or not record.has_self_test) and can_settle:
        tested = record = _settle(record, home, reporter)
    elif record.launch.table:
        tested = as_launched(record, resolve_installed(record, home).selectors()[0])
    with reporter.task(f"Testing {engine}"):
        proofs = prove(home.directory(engine, record.id), tested, models, also_cpu=True)
        _rule_out_bad_model(proofs[-1], record, home, models, reporter)
    if failure := failure_in(proofs):
        hint = f"To choose again for this machine, run: variantkit upgrade {engine}"
        raise FailedTestError(f"{engine} does not pass on this machine: {failure}.", hint, proofs)
    gpu = tested.launch.gpu
    has_new_device = gpu is not None and len(proofs) > 1 and not set(proofs[1].devices.values()) <= set(gpu.proven)
    if has_new_device and can_settle:
        record = _settle(record, home, reporter)
    if not record.has_loader:
        reporter.warn(f"{engine} still loads modules from the working directory. Run: variantkit upgrade {engine}")
    is_unrecorded = not is_writable and (has_new_device or (bool(record.hosts) and not record.proven))
    if is_unrecorded:
        reporter.warn(
            f"{engine} passed, but {home.root} cannot be written, so that is not recorded and the test stays owed. "
            "Run it again where the home can be written."
        )
    return Verified(record, [*relinked, *damaged], proofs, settled=record.id != before, recorded=not is_unrecorded)
