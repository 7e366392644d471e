"""The models that a recipe lists by short name."""

from typing import Annotated

from pydantic import Field, StringConstraints

from variantkit.model.base import StrictModel

HubFile = Annotated[str, StringConstraints(pattern=r"^hf:[\w.-]+/[\w.-]+/[!-~]+$")]


class NamedModel(StrictModel):
    files: tuple[HubFile, ...] = Field(min_length=1, description="Each `hf:OWNER/REPO/FILE`, in `model_flags`' order.")
    description: str = ""
