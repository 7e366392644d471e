"""Auditing, and reading logs."""

import tempfile
from functools import partial
from pathlib import Path

from harness import VARIANTKIT, WORK, interleaved, limit, measure, peak_megabytes, row
from transfer import gpu_install


def seconds(*command):
    return measure(*command).seconds


def audit():
    with gpu_install() as (_, _, library):
        largest = max(library.glob("*.so*"), key=lambda path: path.stat().st_size)
        command = [VARIANTKIT, "audit", largest]
        samples = interleaved(
            {"ours": partial(seconds, *command), "peer": partial(seconds, "objdump", "-d", largest)}, 5
        )
        what = f"audit of {largest.name} ({largest.stat().st_size / 1e9:.2f} GB)"
        return [
            row(what, "s", samples["ours"], "objdump -d", samples["peer"], "<=0.25"),
            limit("its memory", "MB", [peak_megabytes(*command)], 300),
        ]


def doctor():
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        log = Path(scratch, "log")
        line = "Dec 01 10:00:00 box llama-server[812]: slot update_slots: id 0 | task 12 | prompt done, n_past = 37\n"
        log.write_text(line * (100_000_000 // len(line)))
        command = [VARIANTKIT, "doctor", log]
        return [limit("doctor on a 100 MB log", "s", [seconds(*command) for _ in range(3)], 10)]
