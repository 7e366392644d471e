"""Makes an install or an export choose its level and its GPU part at each launch."""

from collections.abc import Collection, Sequence

from variantkit.install.gather import gather, gpu_launch, module_launch
from variantkit.install.resolve import Resolved
from variantkit.model.install.record import InstallPlan, LaunchTable
from variantkit.model.release.part import Part, with_runtimes
from variantkit.runtimes import rules_for
from variantkit.select import Selector
from variantkit.select.table import runtime_tables


def _levels(contents: InstallPlan, resolved: Resolved, failed: Collection[str]) -> list[Part]:
    if not resolved.request.preferences.all_levels:
        return contents.levels
    offered = [level for level in resolved.all_levels(contents.cpu) if level.name not in failed]
    levels = list(filter(resolved.source.can_obtain, offered))
    if left_out := [level.name for level in offered if level not in levels]:
        resolved.source.reporter.warn(f"Leaving out {', '.join(left_out)}, which this compiler cannot build.")
    return sorted(levels, key=resolved.selectors()[0].level_order, reverse=True)


def _table(contents: InstallPlan, resolved: Resolved, levels: Sequence[Part], gpus: Sequence[Part]) -> LaunchTable:
    preferences, variants = resolved.request.preferences, resolved.variants
    measured = [contents.part(gpu.key) for gpu in gpus]
    runtimes = runtime_tables(
        contents.engine.name,
        with_runtimes(measured, (held.part for held in contents.parts)),
        variants,
        allow_software=preferences.allow_software,
        is_required=contents.launch.gpu_required,
    )
    launches = (
        module_launch(gpu, rules_for(gpu.runtime or "", variants).launch_of(gpu), preferences) for gpu in measured
    )
    return LaunchTable(levels=tuple(level.key for level in levels), gpus=tuple(launches), runtimes=runtimes)


def for_any_machine(
    contents: InstallPlan, resolved: Resolved, *, more_gpus: Sequence[Part] = (), failed: Collection[str] = ()
) -> InstallPlan:
    """`failed` names levels to leave out. An older core gets its levels, and keeps the one GPU launch that it has."""
    core = next(held.part for held in contents.parts if held.part.kind == "core")
    held_gpus = [held.part for held in contents.parts if held.part.kind == "gpu"]
    gpus = sorted({gpu.key: gpu for gpu in (*held_gpus, *more_gpus)}.values(), key=lambda gpu: gpu.name)
    levels = _levels(contents, resolved, failed)
    whole = gather(resolved.source, core, contents.launch, [*levels, *gpus])
    if gpus and not whole.has_probe:
        return whole.launching(whole.launch.model_copy(update={"cpus": tuple(level.key for level in levels)}))
    table = _table(whole, resolved, levels, gpus)
    return whole.launching(whole.launch.model_copy(update={"table": table, "unsettled": False}))


def as_launched(contents: InstallPlan, selector: Selector) -> InstallPlan:
    """With `gpu` set to the part that its table gives the selector's host, so that `prove` tests that one."""
    if not contents.launch.table:
        return contents
    options = selector.rank_gpus(contents.gpus)[0]
    gpu = gpu_launch(options[0], selector.request) if options else None
    return contents.launching(contents.launch.model_copy(update={"gpu": gpu}))
