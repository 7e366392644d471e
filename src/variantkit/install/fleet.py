"""An install for other machines, which cannot be proven here."""

from collections.abc import Sequence

from variantkit.errors import NothingFitsError
from variantkit.events import Reporter
from variantkit.install.assemble import gather, gpu_launch
from variantkit.install.candidates import measured_refusal
from variantkit.install.resolve import Resolved
from variantkit.model.record import Contents, Launch
from variantkit.select import Selection
from variantkit.select.fleet import common_gpu


def contents_for_hosts(resolved: Resolved, selections: Sequence[Selection], reporter: Reporter) -> Contents:
    source, preferences = resolved.source, resolved.request.preferences
    selectors = resolved.selectors()
    levels = {next(filter(source.can_obtain, selection.cpus)) for selection in selections}
    baseline = selections[0].cpus[-1]
    choices = [selection.gpus[0] for selection in selections if selection.gpus]
    gpu = common_gpu(selectors, selections)
    launch = Launch(
        cpus=tuple(level.key for level in sorted(levels, key=selectors[0].level_order, reverse=True)),
        spare=None if baseline in levels else baseline.key,
        gpu=gpu_launch(gpu, preferences) if gpu else None,
        gpu_required=preferences.gpu.is_named,
        unsettled=bool(choices) and gpu is None,
    )
    contents = gather(source, selections[0].core, launch, [] if gpu else [option.part for option in choices])
    for host, selection in zip(resolved.hosts, selections, strict=True):
        level = next(filter(levels.__contains__, selection.cpus))
        own = Launch(cpus=(level.key,), gpu=launch.gpu if selection.gpus else None)
        if refusal := measured_refusal(contents.launching(own), host, resolved):
            message = f"What was built does not run on one of the hosts: {refusal.reason}."
            raise NothingFitsError(message, "Build with --toolchain portable.")
    for warning in dict.fromkeys(warning for option in choices for warning in option.warnings):
        reporter.warn(f"{warning}.")
    return contents
