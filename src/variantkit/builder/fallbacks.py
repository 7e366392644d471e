"""What a part can do without, if that is what kept it from compiling."""

import re
from dataclasses import dataclass, replace

from variantkit.model.base import Options
from variantkit.model.recipe.localai import WORKER, WORKER_OPTION
from variantkit.model.recipe.recipe import Recipe
from variantkit.model.recipe.tables import PLAIN_BUILD
from variantkit.plan import PlannedPart

# These failures are the machine's. Retrying without something would make a part's bytes depend on luck.
_MACHINE_FAULT = re.compile(r"Killed|Terminated|No space left|out of memory|memory exhausted|interrupted by user")
_FILE_WITH_ERROR = re.compile(r"/([\w.+-]+\.c(?:c|pp|xx)):[0-9]+:[0-9]+: error")
_APART = "VARIANTKIT_APART"
_FAILED_STEP = re.compile(r"(?m)^FAILED: (.*)$")


@dataclass(frozen=True)
class Fallback:
    what: str
    options: Options

    def applied(self, planned: PlannedPart) -> PlannedPart:
        has_worker = planned.has_worker and WORKER_OPTION not in self.options
        return replace(planned, options=planned.options | self.options, has_worker=has_worker)


_KERNELS = Fallback("variantkit's kernels", {"VARIANTKIT_KERNELS": False})
_CPU_HOOKS = Fallback("variantkit's quicker start and yielding threads", {"VARIANTKIT_CPU_HOOKS": False})
_WORKER = Fallback("the worker for LocalAI", {WORKER_OPTION: False})
_HINTS = Fallback("the compile hints", PLAIN_BUILD)


def _files_apart(planned: PlannedPart, log: str) -> Fallback | None:
    """Files that share a translation unit may clash. Only those with errors leave it, so the rest stays compiled."""
    names = {*str(planned.options.get(_APART, "")).split(";"), *_FILE_WITH_ERROR.findall(log)} - {""}
    return Fallback("some compile hints", {_APART: ";".join(sorted(names))}) if names else None


def fallback_for(planned: PlannedPart, recipe: Recipe, log: str) -> Fallback | None:
    """The next thing to leave out, judging by the steps that failed."""
    if _MACHINE_FAULT.search(log):
        return None
    failed = "\n".join(_FAILED_STEP.findall(log))
    suspects = (
        _KERNELS if "/kernels/dispatch.cpp" in failed else None,
        _CPU_HOOKS if planned.part.kind == "cpu" and "variantkit-hooked/" in failed else None,
        _WORKER if recipe.is_for_other_source and WORKER in failed else None,  # otherwise the recipe is at fault
        _files_apart(planned, log) if "variantkit-together/" in failed else None,
        _HINTS if planned.has_hints else None,
    )
    return next((each for each in suspects if each and not each.options.items() <= planned.options.items()), None)
