"""Step four: checks that an assembled directory computes the right answers on its devices."""

import os
import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from variantkit.config.native_programs import timeout_seconds
from variantkit.install.assemble import Assembly
from variantkit.model.install.record import InstallPlan, Launch
from variantkit.model.release.part import SELFTEST, Part
from variantkit.select import least_level
from variantkit.selftest.answers import Answer
from variantkit.selftest.inference import ModelProof, bad_model, infer
from variantkit.selftest.operators import Proof, launcher_in, self_test, time_products
from variantkit.system.processes import run

_TIMING_ROUNDS = 2
_LOADING_SECONDS = 300.0
_DRIVER_MARK = re.compile(r"(?m)^variantkit: driver (\S+) ([0-9a-f]+)$")


def prove(
    directory: Path,
    plan: InstallPlan,
    models: Sequence[Path] = (),
    *,
    reference: Answer | None = None,
    also_cpu: bool = False,
) -> list[Proof]:
    """Runs the self-test on the plan's GPU, or on the CPU if it has none. If that passes, it runs the models.

    `reference` is the CPU's answer with the same models.
    """
    if not plan.has_self_test:
        return [Proof(failure="it has no self-test")]
    gpu = plan.launch.gpu
    proofs = [self_test(directory, "CPU")] if also_cpu or not gpu else []
    if gpu:
        proofs.append(self_test(directory, gpu.backend))
    if plan.launch.unsettled:
        proofs[0].failure = "it was prepared for several GPUs, and choosing one needs a home that can be written"
    if models and not failure_in(proofs):
        proofs.append(infer(directory, plan.engine, models, list(proofs[-1].devices) if gpu else [], reference))
    return proofs


def failure_in(proofs: Sequence[Proof]) -> str | None:
    return "; ".join(dict.fromkeys(proof.failure for proof in proofs if proof.failure)) or None


def rule_out_bad_model(failed: Proof, plan: InstallPlan, directory: Assembly, models: Sequence[Path]) -> Answer | None:
    """Raises InputError if a model also fails without the GPU, and on the baseline CPU level. It is then at fault.

    Returns the answer of a plainer run that worked, if there was one. It may leave `directory` set up for that run.
    """
    if not (isinstance(failed, ModelProof) and failed.may_be_models_fault):
        return None
    baseline = least_level(plan.parts_of_kind("cpu"))
    if not plan.gpu and (failed.refused_model or plan.cpu == baseline):
        raise bad_model(plan.engine, models, failed)
    plainer = plan.launching(Launch(cpus=plan.launch.cpus if plan.gpu else (baseline.key,), spare=baseline.key))
    directory.update(plainer)
    again = infer(directory.root, plan.engine, models)
    return rule_out_bad_model(again, plainer, directory, models) if again.failure else again.answer


def run_on_cpu(plan: InstallPlan, directory: Assembly, models: Sequence[Path]) -> ModelProof:
    """Runs the models without the plan's GPU, for an answer to compare the GPU's with."""
    plan = plan.launching(Launch(cpus=plan.launch.cpus, spare=plan.launch.spare))
    directory.update(plan)
    proof = infer(directory.root, plan.engine, models)
    rule_out_bad_model(proof, plan, directory, models)
    return proof


def driver_marks(directory: Path, gpu: Part) -> dict[str, str]:
    """Asks the loader what identifies the version of the GPU's driver. Empty if it cannot tell."""
    sources = tomllib.loads(files("variantkit.launcher").joinpath("drivers.toml").read_text(encoding="utf-8"))
    env = os.environ | {"VARIANTKIT_SHOW_DRIVERS": " ".join(sources.get(gpu.runtime or "", ()))}
    # No backend has this name, so the program only loads its modules.
    outcome = run([launcher_in(directory, SELFTEST), "none"], env=env, timeout=timeout_seconds(_LOADING_SECONDS))
    return dict(_DRIVER_MARK.findall(outcome.stderr))


def times_slower_than_cpu(directory: Path, backend: str, limit: float) -> float | None:
    """None unless the GPU is behind by more than `limit` in every round, so that one busy moment does not decide."""
    ratios = []
    for _ in range(_TIMING_ROUNDS):
        gpu, cpu = time_products(directory, backend), time_products(directory, "CPU")
        if gpu.failure or cpu.failure or not gpu.seconds / len(gpu.devices) > limit * cpu.seconds > 0:
            return None
        ratios.append(gpu.seconds / len(gpu.devices) / cpu.seconds)
    return min(ratios)
