"""Tries the selector's ranking on the device, best first, until a candidate passes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from variantkit.devices import Cause
from variantkit.errors import BuildError, NothingFitsError
from variantkit.events import Reporter
from variantkit.install.inference import infer, rule_out_bad_model
from variantkit.install.proof import Proof, self_test
from variantkit.install.staging import staged
from variantkit.install.supply import Supply
from variantkit.model.host import Host
from variantkit.model.part import SELFTEST, Part, with_runtimes
from variantkit.model.record import GpuLaunch, Launch, Record
from variantkit.model.variants import Variants
from variantkit.select import GpuOption, Rejection, Selection, Selector


@dataclass
class Trials:
    template: Record
    """What the install will be, but for its parts and launch."""
    supply: Supply
    variants: Variants
    reporter: Reporter
    models: Sequence[Path] = ()
    failures: list[Rejection] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def record(self, core: Part, launch: Launch, extra: Sequence[Part] = ()) -> Record:
        keys = {*launch.cpus, launch.spare, launch.gpu.part if launch.gpu else None}
        parts = [core, *(part for part in self.supply.candidates if part.key in keys), *extra]
        held = self.supply.obtain(with_runtimes(with_runtimes(parts, self.supply.candidates), self.supply.candidates))
        return self.template.model_copy(update={"parts": tuple(held), "launch": launch})

    def gpu_launch(self, option: GpuOption) -> GpuLaunch:
        runtime = self.variants.runtimes[option.part.runtime or ""]
        has_libraries = bool(option.part.uses)
        return GpuLaunch(
            part=option.part.key,
            backend=runtime.backend,
            env=(runtime.env if has_libraries else {}) | option.env,
            path_env=runtime.path_env if has_libraries else {},
            visible=runtime.visible,
            software=() if self.template.request.allow_software else runtime.software,
        )

    def measured_refusal(self, record: Record, host: Host) -> str | None:
        """A part built here was chosen by its plan; its bytes, or its vendor's, may ask for more."""
        parts = [held.part for held in record.parts]
        gpu = record.gpu
        choice = record.request.gpu.model_copy(update={"runtime": gpu.runtime if gpu else "auto"})
        request = record.request.model_copy(update={"gpu": choice, "cpu": None})
        try:
            Selector(record.engine.name, host, parts, self.variants, request).select()
        except NothingFitsError as error:
            return error.message.partition(": ")[2].rstrip(".") or error.message
        return None

    def prove(self, record: Record, host: Host) -> Proof:
        if refusal := self.measured_refusal(record, host):
            return Proof(failure=refusal)
        gpu = record.launch.gpu
        if not record.holds(f"lib/{SELFTEST}"):
            return Proof(notes=["these binaries carry no self-test, so they have not been tried"])
        with self.reporter.task(f"Testing {(record.gpu or record.cpu).name}"), staged(record, self.supply) as root:
            proof = self_test(root, gpu.backend if gpu else "CPU")
            if self.models and not proof.failure:
                ran = infer(root, record, self.models, list(proof.devices) if gpu else [])
                rule_out_bad_model(ran, record, self.supply, self.models)
                return replace(ran, devices=proof.devices, notes=proof.notes + ran.notes)
        return proof

    def _reject(self, part: Part, reason: str) -> None:
        self.failures.append(Rejection(part.name, Cause.SELF_TEST, reason.removeprefix(f"cannot use {part.name}: ")))

    def _give_up(self, what: str) -> NothingFitsError:
        reasons = "".join(f"\n  {each.part}: {each.reason}" for each in self.failures)
        hint = "Nothing was changed. Run"
        return NothingFitsError(f"{what} passed on this machine:{reasons}", f"{hint} `variantkit doctor`.")

    def _cpu(self, selection: Selection, host: Host) -> tuple[Part, list[str]]:
        baseline = selection.cpus[-1]
        for level in selection.cpus[:1] if self.template.request.cpu else selection.cpus:
            if not self.supply.can_obtain(level):
                self._reject(level, "this compiler cannot build it")
                continue
            together = self.record(selection.core, Launch(cpus=(level.key,), spare=baseline.key))
            proof = self.prove(together.model_copy(update={"launch": Launch(cpus=(level.key,))}), host)
            if not proof.failure:
                return level, proof.notes
            self._reject(level, proof.failure)
        raise self._give_up("No CPU level")

    def _gpu(self, selection: Selection, level: Part, host: Host) -> tuple[GpuLaunch, list[str]] | None:
        for option in selection.gpus:
            gpu = self.gpu_launch(option)
            try:
                proof = self.prove(
                    self.record(selection.core, Launch(cpus=(level.key,), gpu=gpu, gpu_required=True)), host
                )
            except BuildError as error:
                if self.template.request.gpu.is_named:
                    raise
                proof = Proof(failure=f"{error.message}\n{error.hint}")
            if not proof.failure:
                for warning in option.warnings:
                    self.reporter.warn(f"{warning}.")
                return gpu.model_copy(update={"proven": tuple(dict.fromkeys(proof.devices.values()))}), proof.notes
            self._reject(option.part, proof.failure)
        if self.template.request.gpu.is_named:
            raise self._give_up(f"No {self.template.request.gpu} part")
        return None

    def _spare(self, selection: Selection, level: Part, host: Host) -> str | None:
        """The baseline, if it passes too. It is ten times slower, so no model is run on it."""
        if (baseline := selection.cpus[-1]) == level:
            return None
        record = self.record(selection.core, Launch(cpus=(baseline.key,)))
        if failure := replace(self, models=()).prove(record, host).failure:
            self._reject(baseline, failure)
        return None if failure else baseline.key

    def run(self, selection: Selection, host: Host, keep: Sequence[Part] = ()) -> Record:
        level, notes = self._cpu(selection, host)
        gpu, self.notes = self._gpu(selection, level, host) or (None, notes)
        spare = self._spare(selection, level, host)
        launch = Launch(
            cpus=(level.key,),
            spare=spare,
            gpu=gpu,
            gpu_required=self.template.request.gpu.is_named,
        )
        record = self.record(selection.core, launch, keep)
        return record.model_copy(update={"proven": record.holds(f"lib/{SELFTEST}")})
