"""An engine as a library for other programs, and the places in its source that a core hooks."""

from typing import Annotated

from pydantic import Field, StringConstraints

from variantkit.model.base import Name, Options, RelativePath, StrictModel, Variable

# These travel in CMake lists, where other characters have a meaning.
SourcePath = Annotated[RelativePath, Field(pattern=r"^[A-Za-z0-9_+./-]+$")]
SourcePattern = Annotated[RelativePath, Field(pattern=r"^[A-Za-z0-9_+./*-]+$")]
Definition = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*(=[A-Za-z0-9_.+-]+)?$")]


class Function(StrictModel):
    file: SourcePath = Field(description="The C++ file that defines it.")
    function: Variable


class Library(StrictModel):
    targets: tuple[Name, ...] = Field(
        min_length=1, description="CMake targets, each of which makes libTARGET. The first names the CMake package."
    )
    switch: Variable | None = Field(default=None, description="The CMake option that turns them on, if they need one.")
    headers: tuple[SourcePattern, ...] = Field(min_length=1, description="In the source; ggml's are added.")
    definitions: tuple[Definition, ...] = Field(default=(), description="Macros that its users must define too.")
    guards: tuple[Function, ...] = Field(
        default=(), description="Functions that abort if no backend is loaded. They return null instead."
    )

    @property
    def options(self) -> Options:
        switches: Options = {self.switch: True} if self.switch else {}
        return switches | {
            "VARIANTKIT_LIBRARIES": ";".join(self.targets),
            "VARIANTKIT_HEADERS": ";".join(self.headers),
            "VARIANTKIT_DEFINITIONS": ";".join(self.definitions),
            "VARIANTKIT_GUARDS": ";".join(f"{each.file}:{each.function}" for each in self.guards),
        }
