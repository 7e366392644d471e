"""Toolchain definitions, as in build/toolchains/."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from variantkit.model.base import Format, Name, PlatformName, StrictModel, Variable, Version, key_of, major_version

HOST_TOOLCHAIN = "host"
PORTABLE_TOOLCHAIN = "portable"
AUTO_TOOLCHAIN = "auto"
"""The host's where it can do the job, and else the portable one."""
Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class Floor(StrictModel):
    """The newest libraries that a toolchain's parts may need."""

    glibc: Version | None = None
    libstdcxx: Version | None = None
    macos: Version | None = None


class Megabytes(StrictModel):
    """Roughly, for saying the cost before anything is fetched."""

    download: int = Field(default=0, ge=0)
    disk: int = Field(default=0, ge=0)


class CompilerTools(StrictModel):
    packages: tuple[str, ...] = Field(default=(), description="From conda-forge.")
    cc: str
    cxx: str
    ldflags: tuple[str, ...] = ()
    linked_in: tuple[str, ...] = Field(default=(), description="Its static libraries whose licences a core must carry.")
    env: dict[Variable, str] = Field(default={})
    floor: Floor = Field(default_factory=Floor)
    megabytes: Megabytes = Field(default_factory=Megabytes)


class PlatformTools(CompilerTools):
    runner: Name = Field(description="The GitHub Actions runner.")
    built_on: PlatformName | None = Field(default=None, description="Where cross compilers run, such as linux/x86_64.")
    engines: tuple[Name, ...] | None = Field(
        default=None,
        description="If only some engines are known to build for it. Others get it if `matrix.platforms` names it.",
    )

    def is_known_to_build(self, engine: str) -> bool:
        return self.engines is None or engine in self.engines


class RuntimeTools(StrictModel):
    version: Version | None = Field(default=None, description="If it is not the one that variants.toml names.")
    packages: tuple[str, ...] = ()
    platform_packages: dict[PlatformName, tuple[str, ...]] = Field(default={}, description="More, for one platform.")
    wheels: tuple[str, ...] = Field(
        default=(), description="Each `NAME==VERSION`, from `index` or the one that pip uses."
    )
    target_wheels: tuple[str, ...] = Field(default=(), description="More, for each `{target}` that is built.")
    index: str | None = Field(default=None, description="The vendor's own package index, for its wheels.")
    sha256: dict[str, Sha256] = Field(default={}, description="By a wheel's file name, in place of its index's word.")
    megabytes: Megabytes = Field(default_factory=Megabytes, description="Without the compilers, and for one target.")
    compilers: CompilerTools | None = Field(default=None, description="In place of the platform's.")
    runners: dict[PlatformName, tuple[Name, ...]] = Field(
        default={}, description="GitHub runner labels for its jobs, in place of the platform's `runner`."
    )
    container: str | None = Field(default=None, description="An image that holds the vendor's toolkit.")


@dataclass(frozen=True)
class Packages:
    conda: tuple[str, ...] = ()
    wheels: tuple[str, ...] = ()
    target_wheels: tuple[str, ...] = ()
    index: str | None = None
    sha256: tuple[tuple[str, str], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.conda or self.wheels)


class ToolchainDefinition(StrictModel):
    format: Format
    name: Name
    platforms: dict[PlatformName, PlatformTools]
    runtimes: dict[Name, RuntimeTools] = Field(default={}, description="By runtime, or by a further toolkit's name.")

    def compilers(self, platform: str, toolkit: str | None) -> CompilerTools:
        return (self.runtimes[toolkit].compilers if toolkit else None) or self.platforms[platform]

    def build_platform(self, platform: str) -> str:
        """The platform of the machines that run its compilers for `platform`."""
        return self.platforms[platform].built_on or platform

    def packages(self, platform: str, toolkit: str | None) -> Packages:
        tools = self.runtimes[toolkit] if toolkit else RuntimeTools()
        conda = (
            *self.compilers(platform, toolkit).packages,
            *tools.packages,
            *tools.platform_packages.get(platform, ()),
        )
        return Packages(conda, tools.wheels, tools.target_wheels, tools.index, tuple(tools.sha256.items()))

    def identity(self, platform: str, toolkit: str | None) -> str:
        """Stands for the compilers in a part's key, so that planning needs none of them."""
        compilers = self.compilers(platform, toolkit).model_dump(
            mode="json", exclude={"runner", "built_on", "engines", "megabytes"}, exclude_defaults=True
        )
        if toolkit is None:
            return key_of(compilers, None, None)
        unkeyed: dict[str, Any] = {
            "platform_packages": True,
            "megabytes": True,
            "runners": True,
            "compilers": {"megabytes"},
        }
        tools = self.runtimes[toolkit].model_dump(mode="json", exclude=unkeyed, exclude_defaults=True)
        return key_of(compilers, tools, self.packages(platform, toolkit).conda)


@dataclass(frozen=True)
class ToolkitOffer:
    """What planning must know of one GPU toolkit, whether or not it is on this machine."""

    runtime: str
    name: str
    """Its table in a toolchain definition."""
    version: str | None
    listed: tuple[str, ...]
    """The targets that a release has for it. Empty if its runtime has none."""
    identity: str = "any"
    able: frozenset[str] | None = None
    """The targets that it can compile, if it has been asked."""

    @property
    def generation(self) -> int | None:
        return major_version(self.version) if self.version else None

    @property
    def is_usual(self) -> bool:
        """Whether it is the one that its runtime's own table describes."""
        return self.name == self.runtime

    @property
    def targets(self) -> list[str]:
        return list(filter(self.can_build, self.listed))

    def can_build(self, target: str) -> bool:
        return self.able is None or target in self.able
