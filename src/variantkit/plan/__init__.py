"""From a recipe and variants.toml to the parts that could be built, each with its key. Pure."""

from variantkit.plan.planned import Inputs, PlannedPart, flattened, module_file
from variantkit.plan.planner import Planner, plan_page
from variantkit.plan.toolkits import published_toolkits, toolkits_for

__all__ = [
    "Inputs",
    "PlannedPart",
    "Planner",
    "flattened",
    "module_file",
    "plan_page",
    "published_toolkits",
    "toolkits_for",
]
