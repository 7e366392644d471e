"""The one selector: from a host and candidate parts to a ranking, with a reason for every rejection. Pure."""

from variantkit.select.gpus import GpuSelector
from variantkit.select.host_fit import host_refusal
from variantkit.select.selection import GpuOption, Rejection, Selection, UnfitError, closest_reasons, least_level
from variantkit.select.selector import Selector

__all__ = [
    "GpuOption",
    "GpuSelector",
    "Rejection",
    "Selection",
    "Selector",
    "UnfitError",
    "closest_reasons",
    "host_refusal",
    "least_level",
]
