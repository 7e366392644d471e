"""Compiles a part. If a compile hint does not suit the source, it compiles the part again with none."""

import re
from dataclasses import replace
from pathlib import Path

from variantkit.builder.causes import explaining
from variantkit.builder.cmake import BuildTree, targets_of
from variantkit.errors import BuildError
from variantkit.events import Progress, Reporter
from variantkit.model.compile_hints import PLAIN_BUILD
from variantkit.model.recipe import Recipe
from variantkit.plan import PlannedPart

# To build in another way after one of these would make a part's bytes depend on luck.
_MACHINE_FAULT = re.compile(r"Killed|Terminated|No space left|out of memory|memory exhausted|interrupted by user")


def _may_be_from_hints(planned: PlannedPart, log: Path) -> bool:
    return planned.has_hints and not _MACHINE_FAULT.search(log.read_text(errors="replace"))


def compile_part(planned: PlannedPart, recipe: Recipe, tree: BuildTree, log: Path, reporter: Reporter) -> None:
    targets = targets_of(planned, recipe)

    def compile_plainly(progress: Progress) -> None:
        first_log = log.replace(log.with_name(f"hinted-{log.name}"))
        tree.configure(replace(planned, options=planned.options | PLAIN_BUILD), recipe, log)
        tree.build(planned, targets, log, progress)
        reporter.warn(
            f"The compile hints do not fit this source of {recipe.name}, so {planned.part.name} was compiled "
            f"without them, which takes longer. The reason is in {first_log}"
        )

    with reporter.task(f"Compiling {planned.part.name}") as progress, explaining(recipe.name, tree, targets, log):
        tree.configure(planned, recipe, log)
        try:
            tree.build(planned, targets, log, progress)
        except BuildError:
            if not _may_be_from_hints(planned, log):
                raise
            compile_plainly(progress)
