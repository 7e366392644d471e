"""How a recipe makes its core quicker to compile."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from variantkit.model.base import Options, StrictModel

HINTS_OPTION = "VARIANTKIT_COMPILE_HINTS"
PLAIN_BUILD: Options = {"VARIANTKIT_PLAIN": True}
"""Compiles every file as the engine would, without the recipe's hints or variantkit's own."""

_FilePattern = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_*][A-Za-z0-9_*./+-]*$")]
_Definition = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*(=[A-Za-z0-9_]+)?$")]


class CompileHint(StrictModel):
    """A file follows the first hint that names it."""

    files: tuple[_FilePattern, ...] = Field(min_length=1, description="C or C++ files of the source; * is any name.")
    optimize: Literal["0", "g", "1", "s", "2", "3"] | None = Field(default=None, description="As in -O.")
    together: int = Field(default=1, ge=1, description="How many files one translation unit may hold.")
    defines: tuple[_Definition, ...] = Field(default=(), description="Macros, as NAME or NAME=VALUE.")

    @property
    def flags(self) -> list[str]:
        level = [f"-O{self.optimize}"] if self.optimize else []
        return [*level, *(f"-D{definition}" for definition in self.defines)]


def hint_options(hints: Sequence[CompileHint]) -> Options:
    """As compile_hints.cmake reads them."""
    entries = (f"{','.join(hint.files)}:{hint.together}:{','.join(hint.flags)}" for hint in hints)
    return {HINTS_OPTION: ";".join(entries)} if hints else {}
