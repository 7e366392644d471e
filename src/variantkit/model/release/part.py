"""A part and its requirements, as an index describes them."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, StringConstraints, ValidationError, field_validator, model_validator

from variantkit.model.base import (
    Digest,
    Flag,
    Key,
    Name,
    PlatformName,
    RelativePath,
    Stored,
    Variable,
    Version,
    newest,
)
from variantkit.model.recipe.tables import ANY_PLATFORM, PAGE
from variantkit.model.spelling import cpu_flag

Kind = Literal["core", "cpu", "gpu", "runtime", "page"]
CudaCode = Annotated[str, StringConstraints(pattern=r"^(sm|compute)_[0-9]{2,4}[af]?$")]
SELFTEST = "variantkit-selftest"
PROBE = "variantkit-probe"
OWN_PROGRAMS = (SELFTEST, PROBE)
"""What variantkit adds to each core."""
LAUNCHER = "variantkit-launcher"
"""It adds this too on a system whose launcher is a program and not a script."""
MAX_FILES = 100_000
_PLATFORM_PATTERN = get_args(PlatformName)[1].pattern
_EMPTY_VALUES: tuple[object, ...] = (None, "", [], {})


class Requirements(Stored):
    """What a part needs from a host, and which GPUs it has code for."""

    cpu_flags: tuple[Flag, ...] = ()
    libc: Literal["glibc", "musl"] | None = None
    glibc: Version | None = None
    libstdcxx: Version | None = None
    macos: Version | None = None
    msvc_runtime: Version | None = None
    cuda: tuple[CudaCode, ...] = ()
    cuda_toolkit: Version | None = None
    rocm: tuple[Name, ...] = ()
    rocblas: tuple[Name, ...] = ()
    unjudged: tuple[str, ...] = Field(
        default=(), exclude=True, description="Requirements that only a newer variantkit can check."
    )

    @classmethod
    def read(cls, written: dict[str, object]) -> "Requirements":
        """Lists unknown keys and unreadable values in `unjudged`. Ignoring them could install a part that crashes."""
        asked = {key: value for key, value in written.items() if value not in _EMPTY_VALUES}
        unjudged = asked.keys() - (cls.model_fields.keys() - {"unjudged"})
        if _has_other_spelling(asked.get("cpu_flags")):
            unjudged.add("cpu_flags")
        try:
            readable = cls.model_validate({key: asked[key] for key in asked.keys() - unjudged})
        except ValidationError as error:
            unjudged |= {str(fault["loc"][0]) for fault in error.errors()}
            readable = cls.model_validate({key: asked[key] for key in asked.keys() - unjudged})
        return readable.also_unjudged(f"the requirement {key!r:.60}" for key in sorted(unjudged))

    @classmethod
    def of_system(cls, requirements: Sequence["Requirements"]) -> "Requirements":
        """What these requirements together need from the operating system and its libraries."""
        return cls(
            libc=next((each.libc for each in requirements if each.libc), None),
            glibc=newest(each.glibc for each in requirements),
            libstdcxx=newest(each.libstdcxx for each in requirements),
            macos=newest(each.macos for each in requirements),
            msvc_runtime=newest(each.msvc_runtime for each in requirements),
        )

    def also_unjudged(self, subjects: Iterable[str]) -> "Requirements":
        return self.model_copy(update={"unjudged": (*self.unjudged, *subjects)})


def _has_other_spelling(flags: object) -> bool:
    """Parts use the kernel's spelling. So `avx10` in a part is a new flag, and not a spelling of macOS's `AVX1.0`."""
    return isinstance(flags, list) and any(isinstance(flag, str) and cpu_flag(flag) != flag for flag in flags)


class ModuleLaunch(Stored):
    """What a GPU module needs when it starts. It is stored with the part, and overrides the installer's data."""

    backend: Name = Field(description="The name under which it registers with ggml.")
    env: dict[Variable, str] = Field(default={})
    path_env: dict[Variable, RelativePath] = Field(default={})
    visible: tuple[Variable, ...] = ()
    visible_by: Name = "id"
    software: tuple[str, ...] = ()


def gpu_part_name(runtime: str, generation: int | None, targets: Iterable[str]) -> str:
    return "-".join((f"{runtime}{generation or ''}", *targets))


class Part(Stored):
    name: Name
    kind: Kind
    platform: PlatformName | Literal["any"]
    key: Key
    family: Key | None = Field(
        default=None, description="Only parts of one family work together. Runtime parts have none."
    )
    runtime: Name | None = None
    generation: int | None = Field(default=None, ge=0, description="The major version of the runtime's toolkit.")
    targets: tuple[Name, ...] = ()
    launch: ModuleLaunch | None = Field(
        default=None, description="For a GPU part, or a packed core with a GPU module. It may be absent."
    )
    path_env: dict[Variable, RelativePath] | None = Field(
        default=None, description="For a page: the variables that tell the engine where it is."
    )
    module: Name | None = Field(default=None, description="The file in lib/ to load. None if the programs link it.")
    uses: tuple[Key, ...] = Field(default=(), description="The runtime parts that it needs.")
    toolchain: Name = "host"
    requires: Requirements = Field(default_factory=Requirements)
    download_bytes: int = Field(default=0, ge=0)
    installed_bytes: int = Field(default=0, ge=0)

    @field_validator("requires", mode="before")
    @classmethod
    def _read_requirements(cls, written: object) -> object:
        return Requirements.read(written) if isinstance(written, dict) else written

    @model_validator(mode="after")
    def _check_platform(self) -> Self:
        if (self.kind == PAGE) != (self.platform == ANY_PLATFORM):
            raise ValueError(f"a page, and nothing else, has the platform '{ANY_PLATFORM}'")
        return self

    @property
    def label(self) -> str:
        return f"{self.name} ({self.platform})"


class SkippedPart(Stored):
    """A part whose kind or platform only a newer variantkit knows. It is copied, but never installed."""

    name: Name
    kind: Name
    platform: Annotated[str, StringConstraints(pattern=r"^[\w+-][\w.+-]{0,39}(/[\w+-][\w.+-]{0,39}){0,3}$")] | None = (
        None
    )
    key: Key | None = None
    family: Key | None = None
    uses: tuple[Key, ...] = ()

    @model_validator(mode="after")
    def _check_unknown(self) -> Self:
        is_usual_platform = self.platform is None or re.fullmatch(_PLATFORM_PATTERN, self.platform)
        if self.kind in get_args(Kind) and is_usual_platform:
            raise ValueError("its kind and platform are known, so it must be a valid part")
        return self

    @property
    def label(self) -> str:
        return f"{self.name} ({self.platform or self.kind})"


def with_runtimes(parts: Iterable[Part], available: Iterable[Part]) -> list[Part]:
    """`parts`, the parts that they use, and those that these use in turn, each once."""
    offered = {part.key: part for part in available}
    position = {key: number for number, key in enumerate(offered)}
    chosen = {part.key: part for part in parts}
    added = list(chosen.values())
    while added:
        used = {key for part in added for key in part.uses if key in offered and key not in chosen}
        added = [offered[key] for key in sorted(used, key=position.__getitem__)]
        chosen |= {part.key: part for part in added}
    return list(chosen.values())


class FileRecord(Stored):
    path: RelativePath
    size: int = Field(ge=0)
    digest: Digest
    executable: bool = False
