"""The loader's table for parts that are planned, and not built."""

from variantkit.config.project import Project
from variantkit.install.launch import module_launch
from variantkit.launcher.loader_settings import conf
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.install.record import InstallPlan, Launch, LaunchTable, StoredPart
from variantkit.model.release.engine import Engine
from variantkit.plan import Inputs, Planner
from variantkit.select.table import runtime_tables

PROJECT = Project.load()
RECIPE = PROJECT.recipe("llama")


def published_parts(platform):
    planner = Planner.for_any_machine(Inputs(RECIPE), PROJECT.variants, platform)
    return [each.part for each in planner.candidates([], GpuChoice())]


def table_conf(parts):
    levels = tuple(part.key for part in reversed(parts) if part.kind == "cpu")
    table = LaunchTable(
        levels=levels,
        gpus=[module_launch(part, part.launch, Preferences()) for part in parts if part.kind == "gpu"],
        runtimes=runtime_tables(RECIPE.name, parts, PROJECT.variants, allow_software=False, is_required=False),
    )
    held = [StoredPart(part=part, layers={}) for part in parts]
    return conf(InstallPlan(engine=Engine.of(RECIPE), parts=held, launch=Launch(cpus=levels, table=table)))
