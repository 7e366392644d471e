"""build/bridge.toml: the pinned interpreter and libraries that the LocalAI bridge runs on."""

from typing import Annotated

from pydantic import Field, StringConstraints

from variantkit.model.base import Flag, Format, PlatformName, StrictModel
from variantkit.model.policy.toolchain import Floor, Sha256

CondaFile = Annotated[str, StringConstraints(pattern=r"^[\w.+-]+\.conda$")]
WheelFile = Annotated[str, StringConstraints(pattern=r"^[\w.+-]+\.whl$")]


class PinnedFiles(StrictModel):
    cpu_flags: tuple[Flag, ...] = Field(default=(), description="All that they may use beyond the baseline, unchecked.")
    packages: dict[CondaFile, Sha256]
    wheels: dict[WheelFile, Sha256]


class BridgeDefinition(StrictModel):
    format: Format
    python: Annotated[str, StringConstraints(pattern=r"^3\.[0-9]+$")]
    megabytes: int = Field(ge=0, description="Roughly what one platform's files take to download.")
    floor: Floor
    container: Floor
    libraries: tuple[str, ...]
    dropped: tuple[str, ...]
    platforms: dict[PlatformName, PinnedFiles]

    @property
    def interpreter(self) -> str:
        """Its path in a conda prefix, and below the bridge's folder."""
        return f"bin/python{self.python}"

    @property
    def standard_library(self) -> str:
        return f"lib/python{self.python}"
