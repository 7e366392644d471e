"""Finds glslc and the headers, and reads the shaders that ggml compiles into its module as arrays."""

import re
from pathlib import Path

from variantkit.binaries.sections import DeviceCode, Sections, spirv_modules
from variantkit.model.base import is_older
from variantkit.model.policy.runtimes import Runtime
from variantkit.runtimes.support import (
    RuntimeSupport,
    Toolkit,
    ToolkitAbsentError,
    first_existing,
    from_environment,
    library_directories,
    on_path,
    version_line,
)
from variantkit.runtimes.vulkan.rules import VulkanRules


def find_toolkit(prefix: Path | None, policy: Runtime) -> Toolkit:
    roots = [prefix] if prefix else [*from_environment("VULKAN_SDK"), Path("/usr/local"), Path("/usr")]
    glslc = first_existing([*(root / "bin/glslc" for root in roots), *([] if prefix else on_path("glslc"))], "glslc")
    header = first_existing((root / "include/vulkan/vulkan_core.h" for root in roots), "vulkan_core.h")
    spirv = first_existing((root / "include/spirv/unified1/spirv.hpp" for root in roots), "spirv.hpp")
    revision = re.search(r"define VK_HEADER_VERSION ([0-9]+)", header.read_text(errors="replace"))
    if not revision or is_older(revision[1], policy.oldest_toolkit):
        raise ToolkitAbsentError(f"the Vulkan headers in {header.parent} are too old")
    directories = library_directories(header.parents[2])
    loader = first_existing((directory / "libvulkan.so" for directory in directories), "libvulkan.so")
    return Toolkit(
        description=f"{version_line(glslc)}, Vulkan headers {revision[1]}",
        options={
            "Vulkan_GLSLC_EXECUTABLE": str(glslc),
            "Vulkan_INCLUDE_DIR": str(header.parents[1]),
            "Vulkan_LIBRARY": str(loader),
            "CMAKE_PREFIX_PATH": str(spirv.parents[3]),
        },
    )


def read_code(sections: Sections) -> DeviceCode:
    if not any("vulkan" in name for name in (sections.file_name, *sections.needed)):
        return DeviceCode()
    return spirv_modules([*sections.named(".rodata"), *sections.named(".data")])


SUPPORT = RuntimeSupport(VulkanRules, read_code, find_toolkit)
