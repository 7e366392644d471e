"""Step four: checks that an assembled directory computes the right answers on its devices."""

from collections.abc import Sequence
from pathlib import Path

from variantkit.install.assemble import Assembly
from variantkit.model.install.record import InstallPlan, Launch
from variantkit.selftest.inference import bad_model, infer
from variantkit.selftest.operators import Proof, self_test, time_products

_TIMING_ROUNDS = 2


def prove(directory: Path, plan: InstallPlan, models: Sequence[Path] = (), *, also_cpu: bool = False) -> list[Proof]:
    """Runs the self-test on the plan's GPU, or on the CPU if it has none. If that passes, it runs the models."""
    if not plan.has_self_test:
        return [Proof(failure="it has no self-test")]
    gpu = plan.launch.gpu
    proofs = [self_test(directory, "CPU")] if also_cpu or not gpu else []
    if gpu:
        proofs.append(self_test(directory, gpu.backend))
    if plan.launch.unsettled:
        proofs[0].failure = "it was prepared for several GPUs, and choosing one needs a home that can be written"
    if models and not failure_in(proofs):
        proofs.append(infer(directory, plan.engine, models, list(proofs[-1].devices) if gpu else []))
    return proofs


def failure_in(proofs: Sequence[Proof]) -> str | None:
    return "; ".join(dict.fromkeys(proof.failure for proof in proofs if proof.failure)) or None


def rule_out_bad_model(failed: Proof, plan: InstallPlan, directory: Assembly, models: Sequence[Path]) -> None:
    """Raises InputError if a model also fails without the GPU, or on the baseline CPU level. It is then at fault.

    It may leave `directory` set up for that second run.
    """
    if not (failed.refused_model or failed.crashed_on_model):
        return
    baseline = min(plan.parts_of_kind("cpu"), key=lambda level: len(level.requires.cpu_flags))
    if not plan.gpu and (failed.refused_model or plan.cpu == baseline):
        raise bad_model(plan.engine, models, failed)
    plainer = Launch(cpus=plan.launch.cpus if plan.gpu else (baseline.key,), spare=baseline.key)
    directory.update(plan.launching(plainer))
    again = infer(directory.root, plan.engine, models, [])
    if again.refused_model or again.crashed_on_model:
        raise bad_model(plan.engine, models, again)


def times_slower_than_cpu(directory: Path, backend: str, limit: float) -> float | None:
    """None unless the GPU is behind by more than `limit` in every round, so that one busy moment does not decide."""
    ratios = []
    for _ in range(_TIMING_ROUNDS):
        gpu, cpu = time_products(directory, backend), time_products(directory, "CPU")
        if gpu.failure or cpu.failure or not gpu.seconds / len(gpu.devices) > limit * cpu.seconds > 0:
            return None
        ratios.append(gpu.seconds / len(gpu.devices) / cpu.seconds)
    return min(ratios)
