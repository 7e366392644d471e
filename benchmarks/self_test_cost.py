"""How long an install waits for the self-test of a CPU level."""

import os
import tempfile
from pathlib import Path

from harness import WORK, limit, measure
from support.tools import BUILD_CACHE, vk

# A level, the cores that it gets, and its budget in seconds.
BUDGETS = (("haswell", 2, 3), ("x64", 1, 15))


def self_test():
    rows = []
    for level, cores, budget in BUDGETS:
        with tempfile.TemporaryDirectory(dir=WORK) as home:
            env = BUILD_CACHE | {"VARIANTKIT_HOME": home}
            vk("install", "whisper", "--from", "source", "--gpu", "none", "--cpu", level, env=env)
            allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
            command = ["taskset", "-c", allowed, Path(home, "engines/whisper/current/bin/variantkit-selftest"), "CPU"]
            seconds = [measure(*command).seconds for _ in range(5)]
        rows.append(limit(f"self-test of {level} on {cores} core{'s' * (cores > 1)}", "s", seconds, budget))
    return rows
