"""Runs the native probe, in a child so that a broken driver cannot take the CLI with it."""

import json
import sysconfig
from pathlib import Path
from typing import Any

from variantkit.config.native_programs import runner, timeout_seconds
from variantkit.errors import VariantkitError
from variantkit.model.target import target_system
from variantkit.system.machine import own_platform
from variantkit.system.processes import run

_DEFAULT_TIMEOUT = 20.0

Answer = dict[str, Any] | None


def native_file(name: str) -> Path:
    """One of those that were compiled for the wheel."""
    # In an editable install they are in site-packages, away from the sources.
    for package in (Path(__file__).parents[1], Path(sysconfig.get_path("platlib"), "variantkit")):
        path = package / "bin" / name
        if path.is_file():
            return path
    raise VariantkitError(f"variantkit's own bin/{name} is missing.", "Install variantkit again with pip.")


def probe(subject: str) -> Answer:
    program = native_file(target_system(own_platform()).program_file("variantkit-probe"))
    outcome = run([*runner(), program, subject], timeout=timeout_seconds(_DEFAULT_TIMEOUT))
    try:
        # Drivers print on stdout too; the answer is the last line.
        answer: Answer = json.loads(outcome.stdout.strip().rpartition("\n")[2])
    except ValueError:
        return {"error": f"the probe {outcome}"}
    return answer if outcome.ok else {"error": f"the probe {outcome}"}
