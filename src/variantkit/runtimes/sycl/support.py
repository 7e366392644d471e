"""SYCL's entry in the table of runtimes. icpx links its SPIR-V images into a section of their own."""

from variantkit.runtimes.device_code import DeviceCode, Sections, spirv_modules
from variantkit.runtimes.support import RuntimeSupport
from variantkit.runtimes.sycl.rules import SyclRules
from variantkit.runtimes.sycl.toolkit import find_toolkit


def read_code(sections: Sections) -> DeviceCode:
    return spirv_modules(sections.named("__CLANG_OFFLOAD_BUNDLE__sycl-*"))


SUPPORT = RuntimeSupport(SyclRules, read_code, find_toolkit)
