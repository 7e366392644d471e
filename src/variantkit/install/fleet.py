"""An install for other machines, which cannot be tested here."""

from collections.abc import Sequence

from variantkit.errors import NothingFitsError
from variantkit.install.trials import Trials
from variantkit.model.host import Host
from variantkit.model.record import Launch, Record
from variantkit.select import GpuOption, Selection, Selector


def _common_gpu(hosts: Sequence[Host], selections: Sequence[Selection], trials: Trials) -> GpuOption | None:
    """One part, with one environment, that suits every host that has a GPU: `cuda12-all`, say."""
    with_gpu = [(host, selection.gpus[0]) for host, selection in zip(hosts, selections, strict=True) if selection.gpus]
    if len({option.part.runtime for _, option in with_gpu}) != 1:
        return None
    first, candidates = with_gpu[0][1], trials.supply.candidates
    rivals = [part for part in candidates if part.kind == "gpu" and part.runtime == first.part.runtime]
    request = trials.template.request.model_copy(
        update={"gpu": trials.template.request.gpu.model_copy(update={"runtime": "auto"})}
    )
    for part in sorted(rivals, key=lambda part: (part != first.part, len(part.requires.cuda))):
        offered = [each for each in candidates if each.kind != "gpu" or each == part]
        options = [
            Selector(trials.supply.engine.name, host, offered, trials.variants, request).select().gpus
            for host, _ in with_gpu
        ]
        if all(
            found and (found[0].devices, found[0].env) == (best.devices, first.env)
            for found, (_, best) in zip(options, with_gpu, strict=True)
        ):
            return options[0][0]
    return None


def prepare(hosts: Sequence[Host], selections: Sequence[Selection], trials: Trials) -> Record:
    levels = trials.variants.levels(hosts[0].platform)
    best = {next(filter(trials.supply.can_obtain, selection.cpus)) for selection in selections}
    ranked = sorted(best, key=lambda part: levels[part.name].rank if part.name in levels else 0, reverse=True)
    baseline = selections[0].cpus[-1]
    choices = [selection.gpus[0] for selection in selections if selection.gpus]
    agreed = all((option.part, option.env) == (choices[0].part, choices[0].env) for option in choices)
    gpu = choices[0] if choices and agreed else _common_gpu(hosts, selections, trials)
    launch = Launch(
        cpus=tuple(part.key for part in ranked),
        spare=None if baseline in best else baseline.key,
        gpu=trials.gpu_launch(gpu) if gpu else None,
        gpu_required=trials.template.request.gpu.is_named,
        unsettled=bool(choices) and gpu is None,
    )
    record = trials.record(selections[0].core, launch, [] if gpu else [option.part for option in choices])
    for host, selection in zip(hosts, selections, strict=True):
        own = launch if selection.gpus else launch.model_copy(update={"gpu": None})
        if refusal := trials.measured_refusal(record.model_copy(update={"launch": own}), host):
            raise NothingFitsError(
                f"What was built does not run on one of the hosts: {refusal}.", "Build with --toolchain portable."
            )
    for warning in dict.fromkeys(warning for option in choices for warning in option.warnings):
        trials.reporter.warn(f"{warning}.")
    return record.model_copy(update={"hosts": tuple(hosts)})
