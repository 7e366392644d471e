"""Its entry in the table of runtimes."""

from variantkit.runtimes.support import RuntimeSupport
from variantkit.runtimes.vulkan.code import read_code
from variantkit.runtimes.vulkan.rules import VulkanRules
from variantkit.runtimes.vulkan.toolkit import find_toolkit

SUPPORT = RuntimeSupport(VulkanRules, read_code, find_toolkit)
