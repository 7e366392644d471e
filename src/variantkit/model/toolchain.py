"""Toolchain definitions, as in build/toolchains/."""

from pydantic import Field

from variantkit.model.base import Format, Name, PlatformName, Variable, Version, Written, key_of

HOST_TOOLCHAIN = "host"


class Floor(Written):
    """The newest libraries that a toolchain's parts may need."""

    glibc: Version | None = None
    libstdcxx: Version | None = None
    macos: Version | None = None


class PlatformTools(Written):
    runner: Name = Field(description="The GitHub Actions runner.")
    packages: tuple[str, ...] = Field(default=(), description="From conda-forge.")
    cc: str
    cxx: str
    ldflags: tuple[str, ...] = ()
    env: dict[Variable, str] = Field(default={})
    floor: Floor = Field(default_factory=Floor)


class RuntimeTools(Written):
    version: Version | None = None
    packages: tuple[str, ...] = ()
    container: str | None = Field(default=None, description="An image that holds the vendor's toolkit.")


class ToolchainDefinition(Written):
    format: Format
    name: Name
    platforms: dict[PlatformName, PlatformTools]
    runtimes: dict[Name, RuntimeTools] = Field(default={})

    def identity(self, platform: str, runtime: str | None) -> str:
        """Stands for the compilers in a part's key, so that planning needs none of them."""
        tools = self.platforms[platform].model_dump(mode="json", exclude={"runner"}, exclude_defaults=True)
        toolkit = self.runtimes[runtime].model_dump(mode="json", exclude_defaults=True) if runtime else None
        return key_of(tools, runtime, toolkit)
