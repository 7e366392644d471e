"""Whether one GPU can run one part. Pure."""

from dataclasses import dataclass
from enum import IntEnum

from variantkit.model.base import is_older
from variantkit.model.gpu_code import architecture, best_cuda_code, cuda_refusal, is_ptx, rocm_code_fits
from variantkit.model.host import CudaDevice, Device, RocmDevice, VulkanDevice
from variantkit.model.part import Requirements
from variantkit.model.request import Request
from variantkit.model.spelling import gfx_version
from variantkit.model.variants import Variants

OVERRIDE_VARIABLE = "HSA_OVERRIDE_GFX_VERSION"
NO_ACCESS = (
    "cannot be opened: this user needs to read and write /dev/kfd and /dev/dri/renderD*. Join the render and video "
    "groups and log in again; in a container, pass --device /dev/kfd --device /dev/dri"
)


class Cause(IntEnum):
    """Why a part is not used. The higher the value, the closer it came."""

    NOT_REQUESTED = 0
    PLATFORM = 1
    NO_DEVICE = 2
    PROBE_FAILED = 3
    UNUSABLE_DEVICE = 4
    NO_CODE = 5
    DRIVER = 6
    CPU_FLAGS = 7
    LIBRARIES = 8
    TOOLCHAIN = 9
    SELF_TEST = 10
    OUTRANKED = 11


@dataclass(frozen=True)
class Refusal:
    cause: Cause
    reason: str


@dataclass(frozen=True)
class Fit:
    device: Device
    indirect: bool = False
    """Through PTX or an override, not code of its own."""
    distance: int = 0
    override: str | None = None
    warning: str | None = None


@dataclass(frozen=True)
class Rules:
    """What a verdict on a device depends on, besides the part."""

    variants: Variants
    request: Request
    engine: str
    driver: str | None = None

    def unusable(self, device: Device) -> Refusal | None:
        """Why no part could use this device."""
        if isinstance(device, RocmDevice) and not device.accessible:
            fault = NO_ACCESS
        elif not isinstance(device, VulkanDevice):
            return None
        elif device.kind == "software" and not self.request.allow_software:
            fault = "is a software renderer, not a GPU; --allow-software-gpu accepts it"
        elif is_older(device.api, needed := self.variants.runtimes["vulkan"].min_api):
            fault = f"has Vulkan {device.api}, and ggml needs {needed}; update its driver"
        elif not device.storage_16bit:
            fault = "lacks 16-bit storage buffers, which ggml needs"
        else:
            return None
        return Refusal(Cause.UNUSABLE_DEVICE, f"{device.name} {fault}")

    def judge(self, device: Device, code: Requirements) -> Fit | Refusal:
        if refusal := self.unusable(device):
            return refusal
        match device:
            case CudaDevice():
                return self._cuda(device, code)
            case RocmDevice():
                return self._rocm(device, code)
            case VulkanDevice():
                return self._vulkan(device)
        return Fit(device)

    def _cuda(self, device: CudaDevice, code: Requirements) -> Fit | Refusal:
        best = best_cuda_code(code.cuda, device.capability)
        refusal = cuda_refusal(code.cuda, code.cuda_toolkit, device.capability, self.driver)
        if refusal or best is None:
            return Refusal(Cause.DRIVER if best else Cause.NO_CODE, f"{device.name} {refusal}")
        return Fit(device, is_ptx(best), architecture(device.capability) - architecture(best))

    def _rocm(self, device: RocmDevice, code: Requirements) -> Fit | Refusal:
        if rocm_code_fits(code.rocm, device.gfx):
            return Fit(device)
        for override in self.variants.overrides.values():
            if device.gfx in override.gpus and rocm_code_fits(code.rocm, override.runs):
                setting = f"{OVERRIDE_VARIABLE}={gfx_version(override.runs)}"
                if override.safe:
                    return Fit(device, indirect=True, override=gfx_version(override.runs))
                fault = f"{device.name} ({device.gfx}) would need {setting}, and {override.reason}"
                return Refusal(Cause.DRIVER, f"{fault}; set it yourself to try")
        return Refusal(Cause.NO_CODE, f"{device.name} is {device.gfx}, and the code is for {', '.join(code.rocm)}")

    def _vulkan(self, device: VulkanDevice) -> Fit | Refusal:
        version = device.driver_version
        for bad in self.variants.bad_drivers.values():
            applies = (bad.runtime, bad.driver) == ("vulkan", device.driver) and self.engine in (
                bad.engines or [self.engine]
            )
            if applies and is_older(version, bad.before) and not is_older(version, bad.since):
                fault = f"{device.name} has the driver {device.driver} {version}: {bad.reason} ({bad.source})"
                if self.request.gpu.is_named:
                    return Fit(device, warning=f"{fault}. Update the driver if it happens")
                return Refusal(Cause.DRIVER, f"{fault}. Update the driver, or insist with --gpu vulkan")
        return Fit(device)
