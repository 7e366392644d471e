"""Runs the native probe, in a child so that a broken driver cannot take the CLI with it."""

import json
import re
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from variantkit.config.settings import runner, timeout_seconds
from variantkit.errors import VariantkitError
from variantkit.processes import run

_DEFAULT_TIMEOUT = 20.0
_CUDA_FAULTS = {
    "803": "libcuda and the kernel driver are different versions; reboot after a driver update",
    "804": "libcuda is a forward-compatibility copy that this GPU does not support",
}
_VULKAN_TYPES = {1: "integrated", 2: "discrete", 3: "virtual", 4: "cpu"}
_VULKAN_DRIVERS = {
    1: "amd", 2: "amdvlk", 3: "radv", 4: "nvidia", 5: "intel-windows", 6: "intel-mesa", 10: "swiftshader",
    13: "llvmpipe", 14: "moltenvk", 18: "turnip", 19: "v3dv", 22: "venus", 23: "dozen", 24: "nvk", 26: "honeykrisp",
}  # fmt: skip

Answer = dict[str, Any] | None


def _program() -> Path:
    # In an editable install the compiled file is in site-packages, away from the sources.
    for package in (Path(__file__).parents[1], Path(sysconfig.get_path("platlib"), "variantkit")):
        path = package / "bin" / "variantkit-probe"
        if path.is_file():
            return path
    raise VariantkitError("variantkit's native probe is missing.", "Install variantkit again with pip.")


def probe(subject: str) -> Answer:
    outcome = run([*runner(), _program(), subject], timeout=timeout_seconds(_DEFAULT_TIMEOUT))
    try:
        # Drivers print on stdout too; the answer is the last line.
        answer: Answer = json.loads(outcome.stdout.strip().rpartition("\n")[2])
    except ValueError:
        return {"error": f"the probe {outcome}"}
    return answer if outcome.ok else {"error": f"the probe {outcome}"}


def cuda_runtime(answer: Answer, env: Mapping[str, str]) -> Answer:
    if answer is None:
        return None
    if "error" in answer:
        meaning = _CUDA_FAULTS.get(answer["error"].rpartition(" ")[2])
        return {"error": f"{answer['error']}: {meaning}" if meaning else answer["error"]}
    return answer | {"env": {name: env[name] for name in ("CUDA_VISIBLE_DEVICES",) if name in env}}


def _vulkan_device(raw: dict[str, Any]) -> dict[str, Any]:
    device = dict(raw)
    info, packed = device.pop("driver_info"), device["driver_version"]
    driver = _VULKAN_DRIVERS.get(device["driver"], "unknown")
    if mesa := re.match(r"Mesa ([0-9.]+)", info):
        version = mesa[1]
    elif driver == "nvidia":
        version = f"{packed >> 22}.{packed >> 14 & 0xFF}.{packed >> 6 & 0xFF}"
    else:
        version = f"{packed >> 22}.{packed >> 12 & 0x3FF}.{packed & 0xFFF}"
    kind = _VULKAN_TYPES.get(device["type"], "other")
    known_id = device["id"] if device["id"].strip("0-") else None
    return device | {
        "type": kind,
        "integrated": kind == "integrated",
        "driver": driver,
        "driver_version": version,
        "id": known_id,
    }


def vulkan_runtime(answer: Answer, env: Mapping[str, str]) -> Answer:
    if answer is None or "error" in answer:
        return answer
    devices = {str(raw["index"]): _vulkan_device(raw) for raw in answer["devices"]}
    variable = "GGML_VK_VISIBLE_DEVICES"
    if variable not in env:
        return {"devices": list(devices.values())}
    wanted = env[variable].replace(",", " ").split()
    if not set(wanted) <= devices.keys():
        return {"error": f"{variable} is '{env[variable]}', but there are {len(devices)} devices; correct or unset it"}
    return {"devices": [devices[index] for index in wanted], "env": {variable: env[variable]}}
