"""The cores, memory and disk that a build has here."""

import os

from variantkit.config.settings import cache_directory
from variantkit.model.install.cost import Cost, rough_size
from variantkit.system.files import free_bytes
from variantkit.system.machine import SYSTEM

BYTES_PER_JOB = 2 << 30


def job_count(largest_step_bytes: int = 0) -> int:
    if (asked := os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "")).isdecimal() and int(asked):
        return int(asked)
    memory = SYSTEM.memory_bytes() - max(0, largest_step_bytes - BYTES_PER_JOB)
    return max(1, min(SYSTEM.cpu_count(), memory // BYTES_PER_JOB))


def shortage(cost: Cost) -> str | None:
    """What this machine lacks for a build, and what to do about that."""
    if cost.memory > (memory := SYSTEM.memory_bytes() + SYSTEM.swap_bytes()):
        lack = f"one step takes {rough_size(cost.memory)} of memory, and this machine has {rough_size(memory)}"
        return f"{lack}. Add swap, or install parts from a registry"
    cache = cache_directory()
    if cost.disk > (free := free_bytes(cache)):
        lack = f"it takes {rough_size(cost.disk)} in {cache}, where {rough_size(free)} is free"
        return f"{lack}. Run `variantkit gc --cache`, or set VARIANTKIT_CACHE to another disk"
    return None
