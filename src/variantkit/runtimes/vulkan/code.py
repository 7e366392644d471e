"""Counts the shaders that ggml compiles into its module as arrays."""

from variantkit.runtimes.device_code import DeviceCode, Sections, spirv_modules


def read_code(sections: Sections) -> DeviceCode:
    if not any("vulkan" in name for name in (sections.file_name, *sections.needed)):
        return DeviceCode()
    return spirv_modules([*sections.named(".rodata"), *sections.named(".data")])
