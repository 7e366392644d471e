"""Devices as the Vulkan loader lists them."""

import re
from typing import Any

from variantkit.model.runtime_policy import Runtime
from variantkit.runtimes.support import Findings, Machine
from variantkit.runtimes.vulkan.rules import DRIVERS

_TYPES = {1: "integrated", 2: "discrete", 3: "virtual", 4: "cpu"}


def _device(raw: dict[str, Any]) -> dict[str, Any]:
    device = dict(raw)
    info, packed = device.pop("driver_info"), device["driver_version"]
    driver = DRIVERS.get(device["driver"], "unknown")
    if mesa := re.match(r"Mesa ([0-9.]+)", info):
        version = mesa[1]
    elif driver == "nvidia":
        version = f"{packed >> 22}.{packed >> 14 & 0xFF}.{packed >> 6 & 0xFF}"
    else:
        version = f"{packed >> 22}.{packed >> 12 & 0x3FF}.{packed & 0xFFF}"
    kind = _TYPES.get(device["type"], "other")
    known_id = device["id"] if device["id"].strip("0-") else None
    return device | {
        "type": kind,
        "integrated": kind == "integrated",
        "driver": driver,
        "driver_version": version,
        "id": known_id,
    }


def detect(machine: Machine, policy: Runtime) -> Findings:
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
