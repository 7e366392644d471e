"""The host profile: all that the selector knows about a machine."""

from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import Field, StringConstraints, field_validator, model_validator

from variantkit.model.base import (
    Capability,
    Flag,
    Format,
    Gfx,
    Lowercase,
    PlatformWord,
    StrictModel,
    Variable,
    Version,
    version_key,
)
from variantkit.model.spelling import names_wsl
from variantkit.model.target import PLATFORMS

SystemName = Literal["linux", "darwin", "windows"]
Text = Annotated[str, StringConstraints(max_length=4096, pattern=r"^[^\x00]*$")]


class Libc(StrictModel):
    family: Annotated[Literal["glibc", "musl"], Lowercase]
    version: Version | None = None


class Cpu(StrictModel):
    model: Text = ""
    flags: tuple[Flag, ...] = Field(description="Usable features, in the Linux kernel's spelling.")

    @field_validator("flags", mode="before")
    @classmethod
    def _split(cls, flags: object) -> object:
        return flags.split() if isinstance(flags, str) else flags


class Device(StrictModel):
    name: Text = "GPU"
    index: int | None = Field(default=None, ge=0, description="Defaults to the device's place in the list.")
    id: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9/-]{1,100}$")] | None = None
    integrated: bool = False
    memory_mib: int | None = Field(default=None, ge=0)

    @property
    def kind(self) -> str:
        return "integrated" if self.integrated else "discrete"


class CudaDevice(Device):
    capability: Capability


class RocmDevice(Device):
    gfx: Gfx
    accessible: bool = True


class VulkanDevice(Device):
    type: Annotated[Literal["discrete", "integrated", "virtual", "cpu", "other"], Lowercase] = "discrete"
    api: Version | None = None
    driver: Annotated[Text, Lowercase] | None = None
    driver_version: Version | None = None
    storage_16bit: bool = True

    @property
    def kind(self) -> str:
        return {"discrete": "discrete", "cpu": "software"}.get(self.type, "integrated")


DeviceT_co = TypeVar("DeviceT_co", bound=Device, covariant=True)


class HostRuntime(StrictModel, Generic[DeviceT_co]):
    driver: Version | None = None
    devices: tuple[DeviceT_co, ...] = Field(default=(), max_length=1024)
    error: Text | None = Field(default=None, description="Why the runtime could not be probed.")
    env: dict[Variable, Text] = Field(default={}, description="The user's variables that shaped this list of devices.")

    def numbered(self) -> list[Device]:
        """The devices, each with its index filled in."""
        return [
            device.model_copy(update={"index": place}) if device.index is None else device
            for place, device in enumerate(self.devices)
        ]


_OTHER_SPELLINGS = {"hip": "rocm"}


class Host(StrictModel):
    format: Format = 1
    os: Annotated[SystemName, PlatformWord]
    arch: Annotated[Literal["x86_64", "aarch64"], PlatformWord]
    os_version: Version | None = None
    rosetta: bool | None = Field(
        default=None, description="Python ran under Rosetta; the profile describes the real CPU."
    )
    emulated: bool | None = Field(
        default=None, description="Windows on an Arm CPU. The profile describes the x86-64 CPU that it emulates."
    )
    wsl: bool | None = Field(default=None, description="Linux under WSL2, where GPUs are reached through Windows.")
    libc: Libc | None = None
    libstdcxx: Version | None = None
    msvc_runtime: Version | None = Field(
        default=None, description="On Windows, the version of the Visual C++ runtime, or 0 if there is none."
    )
    cpu: Cpu
    cuda: HostRuntime[CudaDevice] | None = None
    rocm: HostRuntime[RocmDevice] | None = None
    vulkan: HostRuntime[VulkanDevice] | None = None
    metal: HostRuntime[Device] | None = None
    sycl: HostRuntime[Device] | None = None

    @model_validator(mode="before")
    @classmethod
    def _respell_runtimes(cls, fields: object) -> object:
        if not isinstance(fields, dict):
            return fields
        known = {name: name for name in cls.model_fields} | _OTHER_SPELLINGS
        respelled = {known.get(str(key).lower(), key): value for key, value in fields.items()}
        if len(respelled) < len(fields):
            raise ValueError("one key is listed twice, under two spellings")
        return respelled

    @model_validator(mode="after")
    def _check_platform(self) -> Self:
        if self.platform not in PLATFORMS:
            raise ValueError(
                f"there are no parts for {self.platform}. Windows on Arm runs the x86-64 ones, "
                "so run `variantkit detect` there with an x86-64 Python"
            )
        return self

    @property
    def platform(self) -> str:
        return f"{self.os}/{self.arch}"

    @property
    def is_wsl(self) -> bool:
        """A profile written by hand may have the kernel's whole release instead."""
        return bool(self.wsl) or names_wsl(self.os_version or "")

    @property
    def has_msvc_runtime(self) -> bool:
        return bool(version_key(self.msvc_runtime or ""))

    @property
    def description(self) -> str:
        """The system and its C and C++ libraries, in one line."""
        listed = [f"{self.platform} {self.os_version or ''}".strip()]
        listed += ["emulated on Arm"] if self.emulated else []
        listed += [f"{self.libc.family} {self.libc.version or ''}".strip()] if self.libc else []
        listed += [f"libstdc++ {self.libstdcxx}"] if self.libstdcxx else []
        if self.msvc_runtime:
            listed += [f"Visual C++ runtime {self.msvc_runtime}" if self.has_msvc_runtime else "no Visual C++ runtime"]
        return ", ".join(listed)

    def runtime(self, name: str) -> HostRuntime[Device] | None:
        found = getattr(self, name, None)
        return found if isinstance(found, HostRuntime) else None

    def devices(self, runtime: str) -> list[Device]:
        found = self.runtime(runtime)
        return found.numbered() if found else []

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)
