"""Counts the SPIR-V images that icpx links into a section of their own."""

from variantkit.runtimes.device_code import DeviceCode, Sections, spirv_modules


def read_code(sections: Sections) -> DeviceCode:
    return spirv_modules(sections.named("__CLANG_OFFLOAD_BUNDLE__sycl-*"))
