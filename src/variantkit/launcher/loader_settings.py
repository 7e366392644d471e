"""The text of variantkit.conf, which the loader reads. docs/formats.md describes it. Pure."""

import re
from collections.abc import Iterator

from variantkit.model.install.record import GpuLaunch, InstallPlan, LaunchTable, RuntimeTable
from variantkit.model.policy.variants import HELPER_MODULES
from variantkit.model.release.part import Part, with_runtimes

_MAX_LINE = 4000
_LIBRARY = re.compile(r"lib/[^/\s]+(\.so[^/\s]*|\.dll)")


def _module(part: Part, plan: InstallPlan) -> str:
    needed = with_runtimes([part], (stored.part for stored in plan.parts))
    return " ".join([part.module or "-", *sorted({flag for each in needed for flag in each.requires.cpu_flags})])


def _vendor_libraries(gpu: Part, plan: InstallPlan) -> list[str]:
    used = {part.key for part in with_runtimes([gpu], (stored.part for stored in plan.parts))} - {gpu.key}
    paths = (file.path for stored in plan.parts if stored.part.key in used for file in stored.files)
    return [path.removeprefix("lib/") for path in paths if _LIBRARY.fullmatch(path)]


def _gpu_lines(gpu: GpuLaunch, plan: InstallPlan) -> Iterator[str]:
    part = plan.part(gpu.part)
    yield f"gpu {part.name} {gpu.backend} {_module(part, plan)}"
    # The loader sets these itself when the launcher has not, as in a program that embeds the engine.
    yield from (f"env {name} {value}" for name, value in sorted(gpu.env.items()))
    yield from (f"path {name} {path}" for name, path in sorted(gpu.path_env.items()))
    yield from (f"visible {name}" for name in gpu.visible)
    if gpu.lasting_names:
        yield f"devices {','.join(gpu.lasting_names)}"
    if libraries := _vendor_libraries(part, plan):
        yield f"vendor {' '.join(libraries)}"
    yield from (f"software {name}" for name in gpu.software)
    yield from (f"proven {name}" for name in gpu.proven)
    yield from (f"driver {source} {mark}" for source, mark in sorted(gpu.drivers.items()))


def _runtime_lines(table: RuntimeTable) -> Iterator[str]:
    yield f"section {table.runtime}"
    yield f"absent {table.no_device}"
    yield f"pin {table.visible_by} {table.visible_prefix}"
    yield from (f"node {pattern}" for pattern in table.device_files)
    yield from (f"filter {name}" for name in table.filters)
    for row in table.rows:
        yield "when " + "\t".join(row.tests)
        for use in row.uses:
            settings = [f"{name}={value}" for name, value in sorted(use.env.items())]
            yield " ".join(["use", str(use.rank), use.part, *settings])
        if row.note:
            yield f"note {row.note}"


def _table_lines(table: LaunchTable, plan: InstallPlan) -> Iterator[str]:
    if table.is_exported:
        yield "exported yes"
    for runtime in table.runtimes:
        best_rank = min((use.rank for row in runtime.rows for use in row.uses), default=0)
        yield f"probe {runtime.runtime} {best_rank}"
    for runtime in table.runtimes:
        yield from _runtime_lines(runtime)
    for gpu in table.gpus:
        yield f"section {gpu.part}"
        yield from _gpu_lines(gpu, plan)


def conf(plan: InstallPlan) -> str:
    launch = plan.launch
    lines = ["format 1", f"engine {plan.engine.name}"]
    # These come before the long lists, because the loaders in some published cores read a limited number of lines.
    if launch.gpu_required:
        lines.append("required yes")
    if launch.unsettled:
        lines.append("unsettled yes")
    lines += [f"cpu {level.name} {_module(level, plan)}" for level in plan.levels]
    if launch.spare and (spare := plan.part(launch.spare)) not in plan.levels:
        lines.append(f"spare {spare.name} {_module(spare, plan)}")
    if plan.engine.foreign:
        helpers = (plan.system.module_file(name.removeprefix("lib")) for name in HELPER_MODULES)
        lines += [f"helper {file}" for file in helpers if plan.holds(f"lib/{file}")]
    if launch.table:
        lines += _table_lines(launch.table, plan)
    elif launch.gpu:
        lines += _gpu_lines(launch.gpu, plan)
    return "".join(f"{line.splitlines()[0][:_MAX_LINE]}\n" for line in lines)
