"""What ggml's Vulkan backend asks of a device. Pure."""

from variantkit.model.base import is_older
from variantkit.model.host import Device, Host, HostRuntime, VulkanDevice
from variantkit.model.request import Request
from variantkit.runtimes.rules import RuntimeRules


class VulkanRules(RuntimeRules):
    def driver_of(self, device: Device, found: HostRuntime[Device]) -> tuple[str | None, str | None]:
        return (device.driver, device.driver_version) if isinstance(device, VulkanDevice) else (None, None)

    def unusable(self, device: Device, host: Host, request: Request) -> str | None:
        if device.kind == "software" and not request.allow_software:
            return "is a software renderer, not a GPU; --allow-software-gpu accepts it"
        if not isinstance(device, VulkanDevice):
            return None
        if is_older(device.api, self.policy.min_api):
            return f"has Vulkan {device.api}, and ggml needs {self.policy.min_api}; update its driver"
        return None if device.storage_16bit else "lacks 16-bit storage buffers, which ggml needs"
