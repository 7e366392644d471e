"""Checks a recipe's programs against the executables that the engine's CMake defines."""

import json
from pathlib import Path

from variantkit.errors import BuildError
from variantkit.model.base import nearest
from variantkit.model.localai import WORKER
from variantkit.model.part import OWN_PROGRAMS
from variantkit.model.recipe import Recipe

_FILE_API = Path(".cmake/api/v1")


def ask_for_targets(build_root: Path) -> None:
    """CMake answers when it next configures."""
    query = build_root / _FILE_API / "query/codemodel-v2"
    query.parent.mkdir(parents=True, exist_ok=True)
    query.touch()


def _executables(build_root: Path) -> list[str]:
    replies = (build_root / _FILE_API / "reply").glob("target-*.json")
    targets = (json.loads(reply.read_text(errors="replace")) for reply in replies)
    names = {target["name"] for target in targets if target["type"] == "EXECUTABLE" and not target.get("imported")}
    return sorted(names - {*OWN_PROGRAMS, WORKER})


def check_programs(recipe: Recipe, build_root: Path) -> None:
    executables = _executables(build_root)
    faults = []
    for program in recipe.programs:
        if program not in executables:
            near = nearest(program, executables)
            faults.append(f"{recipe.name} has no program '{program}'." + (f" Did you mean '{near}'?" if near else ""))
    if faults:
        choices = f"Its executable targets are: {', '.join(executables)}." if executables else "It has no executables."
        raise BuildError("\n".join(faults), f"{choices} Correct `programs`, or turn on the option that adds one.")
