"""A recipe's `[run]` table: what `variantkit run` adds to a user's arguments."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from variantkit.model.base import Name, StrictModel

Word = Annotated[str, StringConstraints(pattern=r"^[^\x00]+$")]
_SIGNS = "Patterns for its arguments, or $NAME for a variable that is set"


class AudioInput(StrictModel):
    """A program whose inputs are sound files. Those that it cannot read are decoded for it."""

    reads: tuple[Literal["wav", "flac", "mp3", "vorbis"], ...] = Field(min_length=1)
    sample_rate: int = Field(ge=1000, le=384_000)
    flags: tuple[Word, ...] = Field(default=(), description="Each comes before an input. So does no flag at all.")
    switches: tuple[Word, ...] = Field(default=(), description="The flags that take no value.")
    output_flags: tuple[Word, ...] = Field(default=(), description="Each names the output files of the next input.")
    quiet: tuple[Word, ...] = Field(default=(), description="Arguments for `run ENGINE FILE`, to print only results.")


class ProgramRun(StrictModel):
    works_without_model: bool = Field(default=False, description="If so, any argument keeps the default model away.")
    args: tuple[Word, ...] = Field(default=(), description="Better defaults. They go before the user's arguments.")
    args_except_for: Word | None = Field(default=None, description="A pattern for the file names of other models.")
    projector_flag: Word | None = Field(default=None, description="The flag before a model's vision projector.")
    ffmpeg_with: tuple[Word, ...] = Field(default=(), description=f"{_SIGNS}, with which it starts ffmpeg.")
    audio: AudioInput | None = None


class Run(StrictModel):
    model: Name | None = Field(default=None, description="The default model: one of `models`.")
    no_model_with: tuple[Word, ...] = Field(default=(), description=f"{_SIGNS}, with which it needs no other model.")
    no_model_if_exists: Word | None = Field(default=None, description="The file that the engine reads by default.")
    no_projector_with: tuple[Word, ...] = Field(default=(), description=f"{_SIGNS}, with which it needs no projector.")
    takes_offline: bool = Field(default=False, description="Whether its programs have an --offline of their own.")
    programs: dict[Name, ProgramRun] = Field(default={}, description="Any other program gets nothing added.")
