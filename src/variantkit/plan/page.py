"""Plans an engine's web page."""

from variantkit.model.base import key_of
from variantkit.model.cost import MEGABYTE
from variantkit.model.page import PAGE, PAGE_FOLDER, PAGE_TOOLCHAIN
from variantkit.model.part import Part
from variantkit.plan.planned import PlannedPart
from variantkit.plan.planner import Planner

_MINUTES, _DISK, _MEMORY = 1.5, 1200 * MEGABYTE, 3000 * MEGABYTE


def plan_page(planner: Planner) -> list[PlannedPart]:
    """The page, if the recipe has one. It is the same part for every platform and toolchain."""
    recipe = planner.inputs.recipe
    if recipe.page is None:
        return []
    part = Part(
        name=PAGE,
        kind="page",
        platform="any",
        key=key_of(planner.family, recipe.page.model_dump(mode="json"), recipe.rebuilds.get(PAGE)),
        family=planner.family,
        toolchain=PAGE_TOOLCHAIN,
        path_env={recipe.page.launch_variable: PAGE_FOLDER},
    )
    return [PlannedPart(part, minutes=_MINUTES, disk=_DISK, memory=_MEMORY)]
