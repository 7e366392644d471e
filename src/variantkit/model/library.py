"""An engine as a library for other programs."""

from pydantic import Field

from variantkit.model.base import Name, RelativePath, StrictModel


class Library(StrictModel):
    target: Name = Field(description="The CMake target, which makes libTARGET.")
    headers: tuple[RelativePath, ...] = Field(min_length=1, description="In the source.")
