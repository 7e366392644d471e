"""Vulkan's entry in the table of runtimes. ggml compiles its shaders into the module as arrays."""

from variantkit.runtimes.device_code import DeviceCode, Sections, spirv_modules
from variantkit.runtimes.support import RuntimeSupport
from variantkit.runtimes.vulkan.rules import VulkanRules
from variantkit.runtimes.vulkan.toolkit import find_toolkit


def read_code(sections: Sections) -> DeviceCode:
    if not any("vulkan" in name for name in (sections.file_name, *sections.needed)):
        return DeviceCode()
    return spirv_modules([*sections.named(".rodata"), *sections.named(".data")])


SUPPORT = RuntimeSupport(VulkanRules, read_code, find_toolkit)
