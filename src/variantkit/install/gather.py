"""From a choice of parts to all that an install holds."""

from collections.abc import Sequence

from variantkit.install.part_source import PartSource
from variantkit.model.install.preferences import Preferences
from variantkit.model.install.record import GpuLaunch, InstallPlan, Launch
from variantkit.model.release.part import ModuleLaunch, Part, with_runtimes
from variantkit.select import GpuOption


def module_launch(part: Part, needs: ModuleLaunch, preferences: Preferences) -> GpuLaunch:
    """What a part needs on any machine."""
    return GpuLaunch(
        part=part.key,
        backend=needs.backend,
        env=needs.env,
        path_env=needs.path_env,
        visible=needs.visible,
        software=() if preferences.allow_software else needs.software,
    )


def gpu_launch(option: GpuOption, preferences: Preferences) -> GpuLaunch:
    launch = module_launch(option.part, option.launch, preferences)
    return launch.model_copy(update={"env": launch.env | option.env, "lasting_names": option.lasting_names})


def gather(source: PartSource, core: Part, launch: Launch, extra: Sequence[Part] = ()) -> InstallPlan:
    """Fetches or builds the parts that a launch names, and those that they use."""
    keys = {*launch.cpus, launch.spare, launch.gpu.part if launch.gpu else None}
    parts = [core, *(part for part in source.candidates if part.key in keys), *extra]
    held = source.obtain(with_runtimes(parts, source.candidates))
    held += [page for page in source.obtain_pages() if page not in held]
    return InstallPlan(engine=source.engine, parts=tuple(held), launch=launch)
