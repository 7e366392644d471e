"""Any vendor's GPU that has a Vulkan driver."""
