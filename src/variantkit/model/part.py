"""Parts and releases, as an index describes them."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, field_validator

from variantkit.model.base import (
    Digest,
    EngineName,
    EngineVersion,
    Format,
    Key,
    Name,
    PlatformName,
    RelativePath,
    Stored,
    Version,
    version_key,
)
from variantkit.model.recipe import Example, Inference, Recipe
from variantkit.model.spelling import Flag

Kind = Literal["core", "cpu", "gpu", "runtime"]
CudaCode = Annotated[str, StringConstraints(pattern=r"^(sm|compute)_[0-9]{2,4}[af]?$")]
SELFTEST = "variantkit-selftest"
MAX_FILES = 100_000


class Requirements(Stored):
    """What a part needs from a host, and which GPUs it has code for."""

    cpu_flags: tuple[Flag, ...] = ()
    libc: Literal["glibc", "musl"] | None = None
    glibc: Version | None = None
    libstdcxx: Version | None = None
    macos: Version | None = None
    cuda: tuple[CudaCode, ...] = ()
    cuda_toolkit: Version | None = None
    rocm: tuple[Name, ...] = ()
    rocblas: tuple[Name, ...] = ()


class Part(Stored):
    name: Name
    kind: Kind
    platform: PlatformName
    key: Key
    family: Key | None = Field(default=None, description="Parts combine only within one; runtime parts have none.")
    runtime: Name | None = None
    module: Name | None = Field(default=None, description="The file in lib/ to load. None if the programs link it.")
    uses: tuple[Key, ...] = Field(default=(), description="The runtime parts that it needs.")
    toolchain: Name = "host"
    requires: Requirements = Field(default_factory=Requirements)
    download_bytes: int = Field(default=0, ge=0)
    installed_bytes: int = Field(default=0, ge=0)

    @property
    def label(self) -> str:
        return f"{self.name} ({self.platform})"


def with_runtimes(parts: Iterable[Part], available: Iterable[Part]) -> list[Part]:
    """`parts` and the runtime parts that they use, each once."""
    chosen = {part.key: part for part in parts}
    used = {key for part in chosen.values() for key in part.uses}
    return list((chosen | {part.key: part for part in available if part.key in used}).values())


class FileRecord(Stored):
    path: RelativePath
    size: int = Field(ge=0)
    digest: Digest
    executable: bool = False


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


def release_order(release: str) -> tuple[tuple[int, ...], int]:
    """Sorts `VERSION-REVISION` from oldest to newest."""
    version, _, revision = release.rpartition("-")
    return version_key(version), int(revision)
