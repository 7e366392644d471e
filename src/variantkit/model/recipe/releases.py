"""A recipe's [releases] table: which files of upstream's releases on GitHub hold which parts."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from variantkit.model.base import Lowercase, Name, PlatformName, StrictModel, suggest

_PLACEHOLDERS = ("tag", "toolkit")
_TOOLKIT = r"(?P<toolkit>[1-9][0-9]?(?:\.[0-9]{1,3}){0,2})"


def _known_placeholders(name: str) -> str:
    found = re.findall(r"\{(.*?)\}", name)
    for word in found:
        if word not in _PLACEHOLDERS:
            raise ValueError(f"'{{{word}}}' is not a placeholder. {suggest(word, _PLACEHOLDERS)}")
    if found.count("toolkit") > 1:
        raise ValueError("{toolkit} may stand only once")
    return name


AssetName = Annotated[str, StringConstraints(pattern=r"^[\w.+{}-]{1,200}$"), AfterValidator(_known_placeholders)]
CondaSpec = Annotated[str, StringConstraints(pattern=r"^[\w.+-]+(=[\w.*]+)?$")]


def name_pattern(name: str, tag: str, toolkit: str | None = None) -> re.Pattern[str]:
    """Matches the assets that an archive's name stands for. With no `toolkit`, that is a group for any version."""
    meanings = {"{tag}": re.escape(tag), "{toolkit}": re.escape(toolkit) if toolkit else _TOOLKIT}
    pieces = re.split(r"(\{\w+\})", name)
    return re.compile("".join(meanings.get(piece) or re.escape(piece) for piece in pieces), re.ASCII)


class Archive(StrictModel):
    platform: PlatformName
    name: AssetName = Field(description="{tag} is the release's tag, and {toolkit} is any version.")
    gpu: Annotated[Name, Lowercase] | None = Field(default=None, description="The runtime whose module it adds.")
    whole: bool = Field(default=False, description="Its programs link that module, so it cannot be taken apart.")
    vendor: AssetName | None = Field(default=None, description="The archive that has the vendor's libraries.")
    lacks: tuple[str, ...] = Field(
        default=(), description="Patterns for the vendor's libraries. Without `vendor`, the host must have them."
    )
    get_libraries: str | None = Field(default=None, description="How a host gets them.")

    @model_validator(mode="after")
    def _is_for_a_gpu(self) -> Self:
        if not self.gpu and (self.whole or self.vendor or self.lacks):
            raise ValueError("whole, vendor and lacks are for an archive with a gpu")
        if self.vendor and (self.whole or not self.lacks):
            raise ValueError("vendor needs lacks, and cannot go with whole")
        return self


class Releases(StrictModel):
    archives: tuple[Archive, ...] = Field(min_length=1, description="Of two for one purpose, the first is taken.")
    pointer: Name | None = Field(default=None, description="An asset that names the tag which has the binaries.")
    exclude: tuple[str, ...] = Field(default=(), description="Patterns for files that no install should have.")
    libraries: dict[Name, dict[Name, CondaSpec]] = Field(
        default={}, description="By system: libraries that the archives lack, and the conda-forge package for each."
    )

    def serves(self, platform: str, runtime: str | None = None) -> bool:
        return any(each.platform == platform and runtime in (None, each.gpu) for each in self.archives)

    @property
    def platforms(self) -> list[str]:
        return list(dict.fromkeys(each.platform for each in self.archives))
