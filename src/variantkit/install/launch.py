"""Decides what the loader does at launch: use one GPU part, or choose a level and a part from a table."""

from collections.abc import Sequence

from variantkit.errors import NothingFitsError
from variantkit.install.resolve import Resolved
from variantkit.model.install.preferences import Preferences
from variantkit.model.install.record import GpuLaunch, InstallPlan, LaunchTable
from variantkit.model.release.part import ModuleLaunch, Part
from variantkit.runtimes import rules_for
from variantkit.select import GpuOption, Selector
from variantkit.select.table import runtime_tables


def module_launch(part: Part, needs: ModuleLaunch, preferences: Preferences) -> GpuLaunch:
    """The settings that a GPU part needs on any machine."""
    return GpuLaunch(
        part=part.key,
        backend=needs.backend,
        env=needs.env,
        path_env=needs.path_env,
        visible=needs.visible,
        software=() if preferences.allow_software else needs.software,
    )


def gpu_launch(option: GpuOption, preferences: Preferences) -> GpuLaunch:
    """The settings that a GPU part needs on the host that it was selected for."""
    launch = module_launch(option.part, option.launch, preferences)
    return launch.model_copy(update={"env": launch.env | option.env, "lasting_names": option.lasting_names})


def _launch_on_any_machine(gpu: Part, resolved: Resolved) -> GpuLaunch:
    needs = rules_for(gpu.runtime or "", resolved.variants).launch_of(gpu)
    return module_launch(gpu, needs, resolved.request.preferences)


def _only_gpu_of_export(plan: InstallPlan, gpus: Sequence[Part], resolved: Resolved) -> GpuLaunch:
    """`verify` picks the part for an install whose loader cannot. Nothing would do that for an export."""
    if len(gpus) > 1:
        raise NothingFitsError(
            f"This build of {plan.engine.tag} cannot choose among {', '.join(gpu.name for gpu in gpus)} at launch.",
            "Export one GPU part, or use a newer release, or --from source.",
        )
    return (plan.launch.gpu or _launch_on_any_machine(gpus[0], resolved)).model_copy(update={"proven": ()})


def with_choice_at_launch(plan: InstallPlan, resolved: Resolved) -> InstallPlan:
    """The same parts, with settings that let each machine pick its own among them."""
    request = resolved.request
    levels = resolved.best_first(plan.parts_of_kind("cpu")) if request.preferences.all_levels else plan.levels
    level_keys, gpus = tuple(level.key for level in levels), sorted(plan.parts_of_kind("gpu"), key=lambda gpu: gpu.name)
    if gpus and not plan.can_choose_gpu:
        gpu = _only_gpu_of_export(plan, gpus, resolved) if request.is_export else plan.launch.gpu
        return plan.changing_launch(cpus=level_keys, gpu=gpu)
    runtimes = runtime_tables(
        plan.engine.name,
        [*gpus, *plan.parts_of_kind("runtime")],
        resolved.variants,
        allow_software=request.preferences.allow_software,
        is_required=plan.launch.gpu_required,
    )
    launches = tuple(_launch_on_any_machine(gpu, resolved) for gpu in gpus)
    table = LaunchTable(levels=level_keys, gpus=launches, runtimes=runtimes, is_exported=request.is_export)
    return plan.changing_launch(table=table, unsettled=False)


def as_launched(plan: InstallPlan, selector: Selector) -> InstallPlan:
    """Sets `gpu` to the part that the table gives the selector's host, so that `prove` tests that one."""
    options = selector.rank_gpus(plan.gpus)[0]
    return plan.changing_launch(gpu=gpu_launch(options[0], selector.request) if options else None)
