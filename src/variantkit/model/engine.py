"""An engine's release, as an index describes it."""

from pydantic import Field, field_validator

from variantkit.model.base import EngineName, EngineVersion, Format, Name, Stored
from variantkit.model.recipe import Example, Inference, Recipe


class Engine(Stored):
    """What an installer must know of the recipe behind a release."""

    format: Format = 1
    name: EngineName
    version: EngineVersion
    revision: int = Field(ge=1)
    programs: tuple[Name, ...]
    example: Example | None = None
    inference: Inference | None = None
    foreign: bool = Field(default=False, description="Built elsewhere, so it has ggml's own loader.")

    @field_validator("example", "inference", mode="before")
    @classmethod
    def _without_later_keys(cls, fields: object) -> object:
        """In a recipe an unknown key is a mistake, but in an index it is a later release's."""
        known = Example.model_fields.keys() | Inference.model_fields.keys()
        return {key: fields[key] for key in fields if key in known} if isinstance(fields, dict) else fields

    @classmethod
    def of(cls, recipe: Recipe) -> "Engine":
        shared = cls.model_fields.keys() & Recipe.model_fields.keys()
        return cls(**{field: getattr(recipe, field) for field in shared})

    @property
    def release(self) -> str:
        return f"{self.version}-{self.revision}"

    @property
    def tag(self) -> str:
        return f"{self.name}-{self.release}"
