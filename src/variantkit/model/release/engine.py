"""An engine's release, as an index describes it."""

from itertools import pairwise

from pydantic import Field, ValidationError, ValidationInfo, field_validator

from variantkit.model.base import EngineName, EngineVersion, Format, Name, Stored
from variantkit.model.recipe.localai import LocalAI
from variantkit.model.recipe.models import ListedModel
from variantkit.model.recipe.recipe import AnswerCheck, Example, Inference, Line, Recipe
from variantkit.model.recipe.run import Run

_MODEL_FIELDS = ("models", "model_flags", "model_flags_by_program", "samples")


class Engine(Stored):
    """What an installer must know of the recipe behind a release."""

    format: Format = 1
    name: EngineName
    version: EngineVersion
    revision: int = Field(ge=1)
    programs: tuple[Name, ...]
    example: Example | None = None
    inference: Inference | None = None
    models: tuple[ListedModel, ...] | None = Field(default=None, description="A list, because their order matters.")
    model_flags: tuple[Line, ...] | None = None
    model_flags_by_program: dict[Name, tuple[Line, ...]] | None = None
    samples: tuple[Name, ...] | None = Field(default=None, description="Words in the example that are input files.")
    run: Run | None = None
    foreign: bool = Field(default=False, description="Built elsewhere, so an install adds variantkit's loader.")
    localai: LocalAI | None = None

    @field_validator("example", "inference", mode="before")
    @classmethod
    def _drop_unknown_keys(cls, fields: object) -> object:
        """An unknown key is a mistake in a recipe. In an index, it comes from a newer variantkit."""
        known = Example.model_fields.keys() | Inference.model_fields.keys()
        return {key: fields[key] for key in fields if key in known} if isinstance(fields, dict) else fields

    @field_validator("inference", mode="before")
    @classmethod
    def _drop_unknown_answer_check(cls, fields: object) -> object:
        """With a kind of check that a newer variantkit added, the short run still serves."""
        if not isinstance(fields, dict) or not isinstance(table := fields.get("answer"), dict):
            return fields
        try:
            check = AnswerCheck.model_validate({key: table[key] for key in table if key in AnswerCheck.model_fields})
        except ValidationError:
            check = None
        return fields | {"answer": check}

    @field_validator("localai", "run", mode="before")
    @classmethod
    def _drop_if_unreadable(cls, table: object, field: ValidationInfo) -> object:
        """An install does not use these tables, so one from a newer variantkit must not stop it."""
        if not isinstance(table, dict):
            return table
        model = Run if field.field_name == "run" else LocalAI
        try:
            return model.model_validate({key: table[key] for key in table if key in model.model_fields})
        except ValidationError:
            return None

    @classmethod
    def of(cls, recipe: Recipe) -> "Engine":
        shared = cls.model_fields.keys() & Recipe.model_fields.keys()
        fields = {field: getattr(recipe, field) for field in shared}
        models = [ListedModel(name=name, **model.model_dump()) for name, model in (recipe.models or {}).items()]
        fields |= {"models": models or None, "samples": tuple(recipe.samples or ()) or None}
        return cls.model_validate(fields | {"run": recipe.run or Run()})

    @property
    def lists_models(self) -> bool:
        return self.models is not None or self.model_flags is not None

    def completed_by(self, other: "Engine") -> "Engine":
        """With the other's models and `[run]` table, where it has none of its own."""
        models = {} if self.lists_models else {field: getattr(other, field) for field in _MODEL_FIELDS}
        run = other.run or Run()
        # This release's programs may work with no model. Only a recording among the arguments shows that one is needed.
        takes_recordings = any(program.audio for program in run.programs.values())
        borrowed = run if takes_recordings else run.model_copy(update={"model": None})
        return self.model_copy(update=models | {"run": self.run or borrowed})

    @property
    def takes_projector(self) -> bool:
        return any(program.projector_flag for program in (self.run or Run()).programs.values())

    def flags_for(self, program: str | None) -> tuple[str, ...]:
        """The flag that goes before each of a model's files.

        If the recipe lists none, they are taken from the arguments of its test inference.
        """
        name = program or next(iter(self.programs), "")
        if stated := (self.model_flags_by_program or {}).get(name, self.model_flags):
            return stated
        arguments = self.inference.args if self.inference else ()
        before = {word: flag if flag.startswith("-") else "" for flag, word in pairwise(("", *arguments))}
        return tuple(before[word] for word in ("{model}", "{model2}") if word in before)

    @property
    def release(self) -> str:
        return f"{self.version}-{self.revision}"

    @property
    def tag(self) -> str:
        return f"{self.name}-{self.release}"
