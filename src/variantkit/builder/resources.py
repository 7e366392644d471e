"""The cores, memory and disk that a build has here."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from variantkit.config.settings import cache_directory
from variantkit.model.install.cost import Cost, rough_size

BYTES_PER_JOB = 2 << 30
# As a container sees its own limit, under cgroup v2 and v1.
_MEMORY_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def _memory() -> int:
    amounts = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for limit in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):
            amounts.append(int(limit.read_text()))
    return min(amounts)


def _swap() -> int:
    with suppress(OSError):
        if found := re.search(r"SwapTotal: *([0-9]+) kB", Path("/proc/meminfo").read_text()):
            return int(found[1]) * 1024
    return 0


def job_count(hungriest_step: int = 0) -> int:
    if (asked := os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "")).isdecimal() and int(asked):
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, (_memory() - max(0, hungriest_step - BYTES_PER_JOB)) // BYTES_PER_JOB))


def shortage(cost: Cost) -> str | None:
    """What this machine lacks for a build, and what to do about that."""
    if cost.memory > (memory := _memory() + _swap()):
        lack = f"one step takes {rough_size(cost.memory)} of memory, and this machine has {rough_size(memory)}"
        return f"{lack}. Add swap, or install parts from a registry"
    cache = cache_directory()
    free = shutil.disk_usage(next(place for place in (cache, *cache.parents) if place.exists())).free
    if cost.disk > free:
        lack = f"it takes {rough_size(cost.disk)} in {cache}, where {rough_size(free)} is free"
        return f"{lack}. Run `variantkit gc --cache`, or set VARIANTKIT_CACHE to another disk"
    return None
