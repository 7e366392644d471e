"""Step four: an assembled directory computes on its devices."""

from collections.abc import Sequence
from pathlib import Path

from variantkit.install.assemble import assembled
from variantkit.install.part_source import PartSource
from variantkit.model.install.record import InstallPlan, Launch
from variantkit.selftest.inference import bad_model, infer
from variantkit.selftest.operators import Proof, self_test, time_products

_TIMING_ROUNDS = 2


def prove(
    directory: Path, contents: InstallPlan, models: Sequence[Path] = (), *, also_cpu: bool = False
) -> list[Proof]:
    """The self-test on its GPU, or on the CPU if it has none, and then the models."""
    if not contents.has_self_test:
        return [Proof(failure="it has no self-test")]
    gpu = contents.launch.gpu
    proofs = [self_test(directory, "CPU")] if also_cpu or not gpu else []
    if gpu:
        proofs.append(self_test(directory, gpu.backend))
    if contents.launch.unsettled:
        proofs[0].failure = "it was prepared for several GPUs, and choosing one needs a home that can be written"
    if models and not failure_in(proofs):
        proofs.append(infer(directory, contents.engine, models, list(proofs[-1].devices) if gpu else []))
    return proofs


def failure_in(proofs: Sequence[Proof]) -> str | None:
    return "; ".join(dict.fromkeys(proof.failure for proof in proofs if proof.failure)) or None


def rule_out_bad_model(failed: Proof, contents: InstallPlan, source: PartSource, models: Sequence[Path]) -> None:
    """Raises InputError if a model that failed fails on plainer hardware too, and so is itself at fault."""
    if not (failed.refused_model or failed.crashed_on_model):
        return
    levels = [held.part for held in contents.parts if held.part.kind == "cpu"]
    baseline = min(levels, key=lambda level: len(level.requires.cpu_flags))
    if not contents.gpu and (failed.refused_model or contents.cpu == baseline):
        raise bad_model(contents.engine, models, failed)
    plainer = Launch(cpus=contents.launch.cpus if contents.gpu else (baseline.key,), spare=baseline.key)
    with assembled(contents.launching(plainer), source) as directory:
        again = infer(directory, contents.engine, models, [])
    if again.refused_model or again.crashed_on_model:
        raise bad_model(contents.engine, models, again)


def times_slower_than_cpu(directory: Path, backend: str, limit: float) -> float | None:
    """None unless the GPU is behind by more than `limit` in every round, so that one busy moment does not decide."""
    ratios = []
    for _ in range(_TIMING_ROUNDS):
        gpu, cpu = time_products(directory, backend), time_products(directory, "CPU")
        if gpu.failure or cpu.failure or not gpu.seconds / len(gpu.devices) > limit * cpu.seconds > 0:
            return None
        ratios.append(gpu.seconds / len(gpu.devices) / cpu.seconds)
    return min(ratios)
