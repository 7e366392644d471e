"""The tables of variants.toml that describe GPU runtimes and their quirks."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from variantkit.model.base import (
    Gfx,
    Name,
    Options,
    Pattern,
    PlatformName,
    RelativePath,
    StrictModel,
    Variable,
    Version,
    is_older,
)
from variantkit.model.host import Host, SystemName
from variantkit.model.release.part import ModuleLaunch


class FurtherToolkit(StrictModel):
    version: Version | None = Field(default=None, description="If it is not the runtime's usual one.")
    targets: dict[PlatformName, tuple[Name, ...]]


class InContainer(StrictModel):
    env: dict[Variable, tuple[str, ...]] = Field(
        default={}, description="Set in an exported image. Each is a list with commas, which runtimes share."
    )
    base_libraries: dict[Name, str] = Field(
        default={}, description="Those that nothing mounts from the host, each with what to install in the base."
    )


class OnSystem(StrictModel):
    """Each key that is given replaces the runtime's own key on one operating system."""

    visible: tuple[Variable, ...] = ()
    visible_by: Literal["id", "index"] = "id"
    device_files: tuple[str, ...] = ()
    has_overrides: bool = True
    get_driver: str = ""


class Runtime(StrictModel):
    title: str
    aliases: tuple[Name, ...] = ()
    rank: int
    backend: Name = Field(description="The name under which the module registers with ggml.")
    module: Name = Field(description="Its CMake target.")
    switch: Variable = Field(description="The CMake option that turns it on.")
    version: Version | None = Field(default=None, description="The toolkit that published parts are built with.")
    numbered: bool = Field(default=False, description="Whether its parts' names hold that toolkit's major version.")
    oldest_toolkit: Version | None = Field(default=None, description="The oldest one that can build its module.")
    minutes: int = Field(description="Roughly how long one target compiles on two cores.")
    step_megabytes: int = Field(default=0, ge=0, description="The memory that its hungriest build step takes.")
    build_megabytes: int = Field(default=500, ge=0, description="Roughly the disk that its build and parts take.")
    options: Options = Field(default={})
    sample_source: Name | None = Field(
        default=None, description="A small file of its module, which `rehearse` compiles in place of them all."
    )
    target_option: Variable | None = None
    targets: dict[PlatformName, tuple[Name, ...]]
    toolkits: dict[Name, FurtherToolkit] = Field(default={}, description="More that a release is built with.")
    exclusive_targets: tuple[Name, ...] = Field(
        default=(), description="Those that share no cubin with another, and need a toolkit as new as their driver."
    )
    left_out_of_all: tuple[Name, ...] = Field(default=(), description="The part `all` lacks these, if it serves them.")
    toolkit_needed: dict[Name, Version] = Field(default={}, description="The oldest whose libraries run on a target.")
    oldest_targets: dict[Version, Name] = Field(default={}, description="That each major version can compile for.")
    target_spellings: dict[Pattern, str] = Field(default={}, description="How people write a target, and its name.")
    code: dict[Name, Name] = Field(default={})
    generic_targets: dict[Name, tuple[Name, ...]] = Field(default={}, description="Code that serves several targets.")
    ptx_toolkits: dict[Version, Version] = Field(default={})
    visible: tuple[Variable, ...] = Field(default=(), description="Variables that hide devices; run.sh sets the first.")
    visible_by: Literal["id", "index"] = "id"
    device_files: tuple[str, ...] = Field(
        default=(), description="Globs. Unless one exists, a launch does not spend the time to ask its drivers."
    )
    libraries: tuple[Name, ...] = Field(default=(), description="Vendor libraries that the module links.")
    dlopened: tuple[Name, ...] = Field(default=(), description="Vendor libraries that those open by name.")
    licenses: dict[str, str] = Field(
        default={}, description="For vendor libraries that come with none: a pattern for their names, and a file."
    )
    env: dict[Variable, str] = Field(default={})
    path_env: dict[Variable, RelativePath] = Field(
        default={}, description="Variables set to a path inside the install."
    )
    integrated: tuple[Gfx, ...] = ()
    software: tuple[str, ...] = Field(default=(), description="Names of devices that are not GPUs.")
    driver_order: tuple[str, ...] = Field(default=(), description="For one card behind two drivers, best first.")
    min_api: Version | None = None
    has_overrides: bool = Field(default=True, description="Whether a GPU can be made to run another's code.")
    systems: dict[SystemName, OnSystem] = Field(
        default={}, description="What differs on a system. Its devices are detected there even if it has no targets."
    )
    container: InContainer = InContainer()
    get_toolkit: str
    get_driver: str
    get_driver_wsl: str | None = Field(default=None, description="The advice under WSL2, if it differs.")

    @model_validator(mode="after")
    def _spellings_expand(self) -> Self:
        for pattern, name in self.target_spellings.items():
            try:
                re.sub(pattern, name, "")
            except (re.error, IndexError) as error:
                raise ValueError(f"target_spellings: '{name}' does not suit its pattern: {error}") from None
        return self

    @property
    def listed_targets(self) -> list[str]:
        """Of every toolkit and platform."""
        tables = (self.targets, *(toolkit.targets for toolkit in self.toolkits.values()))
        return sorted({target for table in tables for targets in table.values() for target in targets})

    def on(self, platform: str) -> Self:
        """Applies what differs on a platform, such as `windows/x86_64`."""
        changes = next((each for name, each in self.systems.items() if platform.startswith(f"{name}/")), None)
        return self.model_copy(update=changes.model_dump(exclude_unset=True)) if changes else self

    def is_known_on(self, host: Host) -> bool:
        return host.platform in self.targets or host.os in self.systems

    def driver_advice(self, host: Host) -> str:
        return self.get_driver_wsl if host.is_wsl and self.get_driver_wsl else self.on(host.platform).get_driver

    def spelled_target(self, word: str) -> str | None:
        for pattern, name in self.target_spellings.items():
            if found := re.fullmatch(pattern, word):
                return found.expand(name)
        return None

    def launch(self, *, has_vendor_libraries: bool) -> ModuleLaunch:
        return ModuleLaunch(
            backend=self.backend,
            env=self.env if has_vendor_libraries else {},
            path_env=self.path_env if has_vendor_libraries else {},
            visible=self.visible,
            visible_by=self.visible_by,
            software=self.software,
        )


class Override(StrictModel):
    gpus: tuple[Gfx, ...]
    runs: Gfx
    safe: bool = True
    reason: str
    source: str


class KnownFault(StrictModel):
    runtime: Name
    since: Version = "0"
    before: Version | None = Field(default=None, description="The first good version, if there is one.")
    reason: str
    source: str

    def covers(self, version: str | None) -> bool:
        """An unknown version is taken to be the newest, so it is clear of any fault that has been fixed."""
        return (self.before is None or is_older(version, self.before)) and not is_older(version, self.since)


class BadToolkit(KnownFault):
    """Versions of a GPU compiler that make wrong code. Nothing is built with them."""


class SlowToolkit(KnownFault):
    """Versions of a GPU toolkit that make slow code. A build with one warns."""


class BadDriver(KnownFault):
    """Drivers or devices that crash or give wrong output. A device must meet every condition that is given."""

    driver: str | None = Field(default=None, description="Left out, it means every driver.")
    devices: tuple[str, ...] = Field(default=(), description="Glob patterns for a device's name. Empty means all.")
    engines: tuple[Name, ...] = Field(default=(), description="Empty means every engine.")
    systems: tuple[SystemName, ...] = Field(default=(), description="Empty means every operating system.")
    spares_first_device: bool = Field(
        default=False, description="Only copies between devices fail, so the runtime's first device is still used."
    )


class SmallGpu(StrictModel):
    devices: tuple[str, ...] = Field(description="Glob patterns, for a target or a device's name.")
    reason: str
    source: str


class IntegratedGpus(StrictModel):
    slowest: float = Field(gt=0, description="How many times as long as the CPU one may take, and still be used.")
    too_small: dict[Name, SmallGpu] = Field(default={})
