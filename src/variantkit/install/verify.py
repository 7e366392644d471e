"""`variantkit verify`: files against their digests, then the devices."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from variantkit.errors import IntegrityError, NothingFitsError
from variantkit.events import Reporter
from variantkit.host.machine import own_platform
from variantkit.install import store
from variantkit.install.home import Home
from variantkit.install.installer import Installer, commit
from variantkit.install.lifecycle import wish_of
from variantkit.install.proof import Proof, check_models, infer, self_test
from variantkit.install.supply import InstalledSupply
from variantkit.model.part import SELFTEST
from variantkit.model.record import Record

_DAMAGE_SHOWN = 5


@dataclass(frozen=True)
class Verified:
    record: Record
    repaired: list[str]
    proofs: list[Proof]
    settled: bool


def _repair(record: Record, home: Home, reporter: Reporter) -> Record:
    return Installer(wish_of(record, record.engine.release), home, reporter).install().record


def _settle(record: Record, home: Home, reporter: Reporter) -> Record:
    """Chooses for this machine among the parts that are installed, and keeps the rest for other machines."""
    project = record.origin.project if record.origin.project and Path(record.origin.project).is_dir() else None
    wish = replace(wish_of(record), hosts=(), origin=record.origin.model_copy(update={"project": project}))
    installer = Installer(wish, home, reporter)
    supply = InstalledSupply(home, record)
    (selection,) = installer.selections(supply)
    for warning in selection.warnings:
        reporter.warn(f"{warning}.")
    with home.changing(reporter):
        trials = installer.trials(supply)
        settled = trials.run(selection, installer.hosts[0], keep=supply.candidates)
        for failure in trials.failures:
            reporter.warn(f"{failure.part} did not pass: {failure.reason}.")
        return commit(settled.model_copy(update={"origin": record.origin, "hosts": record.hosts}), supply)[0]


def prove_in_place(record: Record, home: Home, models: Sequence[Path] = ()) -> list[Proof]:
    root, gpu = home.directory(record.engine.name, record.id), record.launch.gpu
    if not record.holds(f"lib/{SELFTEST}"):
        return [Proof(notes=["these binaries carry no self-test, so they have not been tried"])]
    proofs = [self_test(root, backend) for backend in ("CPU", *([gpu.backend] if gpu else []))]
    if record.launch.unsettled:
        proofs[0].failure = "it was prepared for several GPUs, and choosing one needs a home that can be written"
    if models and not any(proof.failure for proof in proofs):
        proofs.append(infer(root, record, models, list(proofs[-1].devices) if gpu else []))
    return proofs


def verify(
    engine: str, home: Home, reporter: Reporter, *, models: Sequence[Path] = (), repair: bool = False
) -> Verified:
    record = home.live(engine)
    check_models(record.engine, models)
    damaged = store.damaged(home.directory(engine, record.id), record.files)
    damaged += [] if home.launcher(engine).exists() or damaged else ["run.sh"]
    if damaged and not repair:
        more = f" and {len(damaged) - _DAMAGE_SHOWN} more" if len(damaged) > _DAMAGE_SHOWN else ""
        message = f"{engine} has missing or changed files: {', '.join(damaged[:_DAMAGE_SHOWN])}{more}."
        raise IntegrityError(message, f"Run: variantkit verify {engine} --repair")
    if damaged:
        record = _repair(record, home, reporter)
    can_settle = os.access(home.root, os.W_OK) and record.cpu.platform == own_platform()
    before = record.id
    if record.hosts and can_settle:
        record = _settle(record, home, reporter)
    with reporter.task(f"Testing {engine}"):
        proofs = prove_in_place(record, home, models)
    if failures := list(dict.fromkeys(proof.failure for proof in proofs if proof.failure)):
        hint = f"To choose again for this machine, run: variantkit upgrade {engine}"
        raise NothingFitsError(f"{engine} does not pass on this machine: {'; '.join(failures)}.", hint)
    gpu = record.launch.gpu
    if can_settle and gpu and len(proofs) > 1 and not set(proofs[1].devices.values()) <= set(gpu.proven):
        record = _settle(record, home, reporter)
    return Verified(record, damaged, proofs, settled=record.id != before)
