"""From a recipe and variants.toml to the parts that could be built, each with its key. Pure."""

from variantkit.plan.planned import Inputs, PlannedPart, flattened, published_toolkits, toolkits_for
from variantkit.plan.planner import Planner, plan_page

__all__ = [
    "Inputs",
    "PlannedPart",
    "Planner",
    "flattened",
    "plan_page",
    "published_toolkits",
    "toolkits_for",
]
