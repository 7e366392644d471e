"""What ggml's Vulkan backend asks of a device. Pure."""

from collections.abc import Sequence

from variantkit.model.base import is_older
from variantkit.model.host import Device, Host, HostRuntime, VulkanDevice
from variantkit.model.install.preferences import Preferences
from variantkit.model.release.part import Requirements
from variantkit.runtimes.rules import Question, RuntimeRules
from variantkit.runtimes.vulkan.devices import DRIVERS


class VulkanRules(RuntimeRules):
    def driver_of(self, device: Device, found: HostRuntime[Device]) -> tuple[str | None, str | None]:
        return (device.driver, device.driver_version) if isinstance(device, VulkanDevice) else (None, None)

    def unusable(self, device: Device, host: Host, request: Preferences) -> str | None:
        if device.kind == "software" and not request.allow_software:
            return "is a software renderer, not a GPU; --allow-software-gpu accepts it"
        if not isinstance(device, VulkanDevice):
            return None
        if is_older(device.api, self.policy.min_api):
            return f"has Vulkan {device.api}, and ggml needs {self.policy.min_api}; update its driver"
        return None if device.storage_16bit else "lacks 16-bit storage buffers, which ggml needs"

    def lasting_names(self, devices: Sequence[Device]) -> list[str]:
        """As native/find_devices.c reads them. It cannot find Dozen's devices, which may have another driver's id."""
        numbers: dict[str | None, int] = {name: number for number, name in DRIVERS.items()}
        known = [each for each in devices if isinstance(each, VulkanDevice) and each.id and each.driver != "dozen"]
        return [f"{each.id}@{numbers.get(each.driver, 0)}" for each in known] if len(known) == len(devices) else []

    def questions(self, platform: str, held: Sequence[Requirements]) -> list[Question]:
        numbers = {name: str(number) for number, name in DRIVERS.items()}
        drivers = [name for name in (*self.policy.driver_order, *numbers) if name in numbers]
        return [
            Question("storage_16bit", {"false": {"storage_16bit": False}}),
            Question.of_version("api", [self.policy.min_api]),
            Question("type", {kind: {"type": kind} for kind in ("cpu", "discrete")}, otherwise={"type": "integrated"}),
            Question("driver", {numbers[name]: {"driver": name} for name in drivers}),
            Question.of_version("driver_version", self.bad_driver_bounds()),
        ]

    def filters(self) -> Sequence[str]:
        return self.policy.visible

    def typical_devices(self, platform: str, held: Sequence[Requirements]) -> list[Device]:
        name = f"any with Vulkan {self.policy.min_api}" if self.policy.min_api else "any device"
        return [VulkanDevice(name=name, api=self.policy.min_api)]
