"""Any vendor's GPU that has a Vulkan driver."""

from variantkit.runtimes.support import RuntimeSupport
from variantkit.runtimes.vulkan.code import read_code
from variantkit.runtimes.vulkan.devices import detect
from variantkit.runtimes.vulkan.rules import VulkanRules
from variantkit.runtimes.vulkan.toolkit import find_toolkit

SUPPORT = RuntimeSupport(VulkanRules, detect, read_code, find_toolkit)
