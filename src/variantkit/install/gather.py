"""From a choice of parts to all that an install holds."""

from collections.abc import Sequence

from variantkit.install.part_source import PartSource
from variantkit.model.part import Part, with_runtimes
from variantkit.model.record import Contents, GpuLaunch, Launch
from variantkit.model.request import Request
from variantkit.select import GpuOption


def gpu_launch(option: GpuOption, preferences: Request) -> GpuLaunch:
    needs = option.launch
    return GpuLaunch(
        part=option.part.key,
        backend=needs.backend,
        env=needs.env | option.env,
        path_env=needs.path_env,
        visible=needs.visible,
        lasting_names=option.lasting_names,
        software=() if preferences.allow_software else needs.software,
    )


def gather(source: PartSource, core: Part, launch: Launch, extra: Sequence[Part] = ()) -> Contents:
    """Fetches or builds the parts that a launch names, and those that they use."""
    keys = {*launch.cpus, launch.spare, launch.gpu.part if launch.gpu else None}
    parts = [core, *(part for part in source.candidates if part.key in keys), *extra]
    held = source.obtain(with_runtimes(parts, source.candidates))
    held += [page for page in source.obtain_pages() if page not in held]
    return Contents(engine=source.engine, parts=tuple(held), launch=launch)
