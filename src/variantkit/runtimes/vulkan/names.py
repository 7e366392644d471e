"""The names that detection and the rules share."""

DRIVERS = {
    1: "amd", 2: "amdvlk", 3: "radv", 4: "nvidia", 5: "intel-windows", 6: "intel-mesa", 8: "qualcomm",
    10: "swiftshader", 13: "llvmpipe", 14: "moltenvk", 18: "turnip", 19: "v3dv", 22: "venus", 23: "dozen", 24: "nvk",
    26: "honeykrisp",
}  # fmt: skip
"""By VkDriverId."""
