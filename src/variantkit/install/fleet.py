"""An install for other machines, which cannot be proven here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from variantkit.errors import BuildError, NothingFitsError
from variantkit.install.candidates import measured_refusal
from variantkit.install.gather import gather, gpu_launch
from variantkit.install.resolve import Resolved
from variantkit.model.install.record import InstallPlan, Launch
from variantkit.model.release.part import with_runtimes
from variantkit.model.verdict import Cause, Refusal
from variantkit.reporter import Reporter
from variantkit.select import GpuOption, Rejection, Selection
from variantkit.select.fleet import common_gpu


class BuiltUnfitError(NothingFitsError):
    """The bytes ask for more than their plan did."""

    def __init__(self, refusal: Refusal) -> None:
        message = f"What was built does not run on one of the hosts: {refusal.reason}."
        super().__init__(message, "Build with --toolchain portable.")
        self.refusal = refusal


def _loader_unfit(refusal: Refusal) -> NothingFitsError:
    """Packed binaries were chosen by their own needs, to which only the loader and the self-test have added."""
    return NothingFitsError(
        f"With this variantkit's loader and self-test, it does not run on one of the hosts: {refusal.reason}.",
        "Run this command on that host, or with a variantkit wheel that was built on a system as old.",
    )


@dataclass
class FleetAssembler:
    resolved: Resolved
    selections: Sequence[Selection]
    reporter: Reporter
    failures: list[Rejection] = field(default_factory=list)

    def _checked(self, contents: InstallPlan) -> InstallPlan:
        for host, selection in zip(self.resolved.hosts, self.selections, strict=True):
            level = next(level for level in selection.cpus if level.key in contents.launch.cpus)
            own = Launch(cpus=(level.key,), gpu=contents.launch.gpu if selection.gpus else None)
            if refusal := measured_refusal(contents.launching(own), host, self.resolved):
                raise _loader_unfit(refusal) if contents.engine.foreign else BuiltUnfitError(refusal)
        return contents

    def _cpu_launch(self) -> Launch:
        levels = {next(filter(self.resolved.source.can_obtain, selection.cpus)) for selection in self.selections}
        baseline = self.selections[0].cpus[-1]
        best_first = sorted(levels, key=self.resolved.selectors()[0].level_order, reverse=True)
        return Launch(cpus=tuple(level.key for level in best_first), spare=None if baseline in levels else baseline.key)

    def _is_obtained(self, option: GpuOption) -> bool:
        """If it cannot be built, no host is offered its toolkit again."""
        source, part = self.resolved.source, option.part
        try:
            source.obtain(with_runtimes([part], source.candidates))
        except BuildError as error:
            if self.resolved.request.preferences.gpu.is_named:
                raise
            self.failures.append(Rejection(part.name, Cause.TOOLCHAIN, f"{error.message}\n{error.hint}"))
            failed = (part.runtime, part.generation)
            self.selections = [
                replace(each, gpus=tuple(gpu for gpu in each.gpus if (gpu.part.runtime, gpu.part.generation) != failed))
                for each in self.selections
            ]
            return False
        return True

    def _gpus(self) -> tuple[GpuOption | None, list[GpuOption]]:
        """The part that serves every host, if there is one, and each host's own choice."""
        while True:
            choices = [selection.gpus[0] for selection in self.selections if selection.gpus]
            common = common_gpu(self.resolved.selectors(), self.selections)
            if all(map(self._is_obtained, [common] if common else choices)):
                return common, choices

    def contents(self) -> InstallPlan:
        source, preferences, core = self.resolved.source, self.resolved.request.preferences, self.selections[0].core
        cpus = self._cpu_launch()
        self._checked(gather(source, core, cpus))  # before the far longer build of a GPU part
        gpu, choices = self._gpus()
        launch = Launch(
            cpus=cpus.cpus,
            spare=cpus.spare,
            gpu=gpu_launch(gpu, preferences) if gpu else None,
            gpu_required=preferences.gpu.is_named,
            unsettled=bool(choices) and gpu is None,
        )
        contents = self._checked(gather(source, core, launch, [] if gpu else [option.part for option in choices]))
        for warning in dict.fromkeys(warning for option in choices for warning in option.warnings):
            self.reporter.warn(f"{warning}.")
        return contents
