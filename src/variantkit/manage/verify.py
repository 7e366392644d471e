"""`variantkit verify`: files against their digests, then the devices."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.errors import IntegrityError, NothingFitsError
from variantkit.home.home import Home
from variantkit.install.assemble import assembling
from variantkit.install.driver import install_resolved
from variantkit.install.launch import as_launched
from variantkit.install.part_source import InstalledParts
from variantkit.install.prove import driver_marks, failure_in, prove, rule_out_bad_model, run_on_cpu
from variantkit.install.resolve import resolve_installed
from variantkit.manage import repair as repairing
from variantkit.model.install.record import InstallPlan, InstallRecord
from variantkit.reporter import Reporter
from variantkit.selftest.inference import bad_model
from variantkit.selftest.operators import Proof
from variantkit.system.machine import SYSTEM, own_platform
from variantkit.weights.models import Model, pull_for_test

_DAMAGE_SHOWN = 5


@dataclass(frozen=True)
class Verified:
    record: InstallRecord
    repaired: list[str]
    proofs: list[Proof]
    chose_again: bool
    """Whether the install was changed to suit this machine."""
    recorded: bool
    """False if the home cannot be written, so the install is still listed as untested."""


class FailedTestError(NothingFitsError):
    """Keeps the results, for a report."""

    def __init__(self, message: str, hint: str, proofs: Sequence[Proof]) -> None:
        super().__init__(message, hint)
        self.proofs = proofs


def _choose_again(record: InstallRecord, home: Home, reporter: Reporter) -> InstallRecord:
    """Installs again for this machine, from the parts that the install already has."""
    installed = install_resolved(resolve_installed(record, home, reporter))
    for failure in installed.failures:
        reporter.warn(f"{failure.part} is not used: {failure.reason}.")
    return installed.record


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
    if proof.failure and SYSTEM.can_write(home.root):
        # The second run needs other settings, so it cannot use the live directory.
        with home.changing(reporter), assembling(InstalledParts(home, record, reporter), record.id) as copy:
            rule_out_bad_model(proof, record, copy, models)


def _test(
    record: InstallRecord, tested: InstallPlan, home: Home, models: Sequence[Path], reporter: Reporter
) -> list[Proof]:
    directory = home.directory(record.engine.name, record.id)
    if models and tested.gpu and SYSTEM.can_write(home.root):
        with home.changing(reporter), assembling(InstalledParts(home, record, reporter), record.id) as copy:
            on_cpu = run_on_cpu(record, copy, models)
        if on_cpu.failure:
            on_cpu.failure = f"on the CPU, {on_cpu.failure}"
            return [*prove(directory, tested, also_cpu=True), on_cpu]
        return prove(directory, tested, models, reference=on_cpu.answer, also_cpu=True)
    if models and tested.gpu:
        reporter.warn(f"The GPU's answer is not compared with the CPU's, because {home.root} cannot be written.")
    proofs = prove(directory, tested, models, also_cpu=True)
    _rule_out_bad_model(proofs[-1], record, home, models, reporter)
    return proofs


def _has_new_gpu(directory: Path, tested: InstallPlan, proofs: Sequence[Proof]) -> bool:
    """Whether a card, or the version of the driver, is not the one that is recorded."""
    gpu = tested.launch.gpu
    if gpu is None or len(proofs) <= 1:
        return False
    if not set(proofs[1].devices.values()) <= set(gpu.proven):
        return True
    return not driver_marks(directory, tested.part(gpu.part)).items() <= gpu.drivers.items()


def model_files(
    engine: str, home: Home, reporter: Reporter, models: Sequence[Model], *, is_offline: bool = False
) -> list[Path]:
    """Pulls the models. If `current` is lost, any install's record serves to say what their names mean."""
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
    is_writable = SYSTEM.can_write(home.root)
    can_choose_again = is_writable and record.cpu.platform == own_platform()
    before = record.id
    tested: InstallPlan = record
    # Packed binaries that lack the self-test gain it this way too.
    if (record.hosts or record.launch.table or not record.has_self_test) and can_choose_again:
        tested = record = _choose_again(record, home, reporter)
    elif record.launch.table:
        tested = as_launched(record, resolve_installed(record, home, reporter).selectors()[0])
    with reporter.task(f"Testing {engine}"):
        proofs = _test(record, tested, home, models, reporter)
    if failure := failure_in(proofs):
        hint = f"To choose again for this machine, run: variantkit upgrade {engine}"
        if models and proofs[-1].output is not None:
            hint = "To choose again with this model, repeat your `variantkit install` command with the same --model."
        raise FailedTestError(f"{engine} does not pass on this machine: {failure}.", hint, proofs)
    has_new_gpu = _has_new_gpu(home.directory(engine, record.id), tested, proofs)
    if has_new_gpu and can_choose_again:
        record = _choose_again(record, home, reporter)
    if not record.has_loader:
        reporter.warn(f"{engine} still loads modules from the working directory. Run: variantkit upgrade {engine}")
    is_unrecorded = not is_writable and (has_new_gpu or (bool(record.hosts) and not record.proven))
    if is_unrecorded:
        reporter.warn(
            f"{engine} passed, but {home.root} cannot be written, so that is not recorded. "
            "Run it again where the home can be written."
        )
    return Verified(record, [*relinked, *damaged], proofs, chose_again=record.id != before, recorded=not is_unrecorded)
