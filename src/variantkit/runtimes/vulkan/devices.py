"""Devices as the Vulkan loader lists them."""

from typing import Any

from variantkit.runtimes.detection import DevicePolicy, Findings, Machine

DRIVERS = {
    1: "amd", 2: "amdvlk", 3: "radv", 4: "nvidia", 5: "intel-windows", 6: "intel-mesa", 8: "qualcomm",
    10: "swiftshader", 13: "llvmpipe", 14: "moltenvk", 18: "turnip", 19: "v3dv", 22: "venus", 23: "dozen", 24: "nvk",
    26: "honeykrisp",
}  # fmt: skip
"""By VkDriverId."""


def _device(raw: dict[str, Any]) -> dict[str, Any]:
    return raw | {"integrated": raw["type"] == "integrated", "driver": DRIVERS.get(raw["driver"], "unknown")}


def detect(machine: Machine, policy: DevicePolicy) -> Findings:
    answer = machine.ask_probe()
    if answer is None or "error" in answer:
        return answer and {"error": answer["error"]}
    devices = {str(raw["index"]): _device(raw) for raw in answer["devices"]}
    variable = next((name for name in policy.visible if name in machine.env), None)
    if variable is None:
        return {"devices": list(devices.values())}
    setting = machine.env[variable]
    wanted = setting.replace(",", " ").split()
    if not set(wanted) <= devices.keys():
        return {"error": f"{variable} is '{setting}', but there are {len(devices)} devices; correct or unset it"}
    return {"devices": [devices[index] for index in wanted], "env": {variable: setting}}
