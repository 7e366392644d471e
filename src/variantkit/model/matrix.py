"""The `[matrix]` table of variants.toml."""

from typing import Self

from pydantic import Field, model_validator

from variantkit.model.base import Name, StrictModel


class Exclusion(StrictModel):
    """Leaves out the parts that match every key that is given."""

    engine: Name | None = None
    platform: str | None = None
    part: Name | None = Field(default=None, description="A CPU level, a GPU part or a whole runtime.")

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if self.engine is None and self.platform is None and self.part is None:
            raise ValueError("give at least one of engine, platform and part")
        return self


class Matrix(StrictModel):
    """What a fork publishes. A missing list means everything."""

    engines: tuple[Name, ...] | None = None
    platforms: tuple[str, ...] | None = None
    cpu: tuple[Name, ...] | None = None
    gpu: tuple[Name, ...] | None = Field(default=None, description="Runtimes or single parts.")
    exclude: tuple[Exclusion, ...] = ()
