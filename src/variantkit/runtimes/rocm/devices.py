"""AMD GPUs, from the kernel's KFD topology on Linux, and from HIP on Windows."""

import errno
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from variantkit.runtimes.detection import DevicePolicy, Findings, Machine

OVERRIDE_VARIABLE = "HSA_OVERRIDE_GFX_VERSION"
CUDA_VARIABLE = "CUDA_VISIBLE_DEVICES"
"""HIP obeys it, unless its own variable is set."""

_TOPOLOGIES = ("sys/devices/virtual/kfd/kfd/topology/nodes", "sys/class/kfd/kfd/topology/nodes")


class _Device(NamedTuple):
    name: str
    gfx: str
    place: int | None
    """Among those that can be opened."""
    id: str | None
    integrated: bool
    accessible: bool
    memory_mib: int | None = None


def _properties(node: Path) -> dict[str, int]:
    """Empty for a node that a container's device rules hide."""
    try:
        text = (node / "properties").read_text(errors="replace")
    except OSError:
        return {}
    return {name: int(value) for name, value in re.findall(r"(?m)^(\w+) ([0-9]{1,20})\s*$", text)}


def _open_error(device: Path) -> int:
    try:
        os.close(os.open(device, os.O_RDWR))
    except OSError as error:
        return error.errno or errno.EIO
    return 0


def _gfx_from_version(major: int, minor: int, step: int) -> str:
    return f"gfx{major}{minor:x}{step:x}"


def _gfx(properties: dict[str, int], node: str, env: Mapping[str, str]) -> str:
    variable = next((name for name in (f"{OVERRIDE_VARIABLE}_{node}", OVERRIDE_VARIABLE) if name in env), None)
    if variable is None:
        version = properties.get("gfx_target_version", 0)
        if version // 10000 not in range(1, 100) or max(version // 100 % 100, version % 100) > 0xF:  # noqa: PLR2004
            raise ValueError("the kernel does not name the GPU's gfx version; update the amdgpu driver")
        return _gfx_from_version(version // 10000, version // 100 % 100, version % 100)
    if not (found := re.fullmatch(r"([1-9][0-9]?)\.(1[0-5]|[0-9])\.(1[0-5]|[0-9])", env[variable])):
        raise ValueError(f"{variable} is '{env[variable]}', not a version such as 10.3.0; correct or unset it")
    return _gfx_from_version(*map(int, found.groups()))


def _visible(devices: Sequence[_Device], setting: str | None) -> list[_Device]:
    """One layer of *_VISIBLE_DEVICES: it reorders, and a bad or repeated entry ends the list."""
    if setting is None:
        return list(devices)
    chosen: list[_Device] = []
    for word in (word.strip().lower() for word in setting.split(",")):
        by_id = [each for each in devices if word.startswith("gpu-") and (each.id or "").lower().startswith(word)]
        found = by_id or [each for place, each in enumerate(devices) if word == str(place)]
        if len(found) != 1 or found[0] in chosen:
            break
        chosen += found
    return chosen


def _devices(
    root: Path, gpus: dict[str, dict[str, int]], env: Mapping[str, str], policy: DevicePolicy
) -> list[_Device]:
    errors = {node: _open_error(root / f"dev/dri/renderD{gpu.get('drm_render_minor')}") for node, gpu in gpus.items()}
    # ROCm skips a render node that is absent, but gives up on all if it is refused one.
    all_closed = _open_error(root / "dev/kfd") or errno.EACCES in errors.values()
    sharing = Counter(gpu.get("unique_id", 0) for gpu in gpus.values())
    devices: list[_Device] = []
    for node, gpu in gpus.items():
        real = _gfx(gpu, node, {} if gpu.get("gfx_target_version") else env)
        unique_id, accessible = gpu.get("unique_id", 0), not (all_closed or errors[node])
        devices.append(
            _Device(
                name=f"AMD {real} (node {node})",
                gfx=_gfx(gpu, node, env),
                place=sum(device.accessible for device in devices) if accessible else None,
                id=f"GPU-{unique_id:016x}" if unique_id and sharing[unique_id] == 1 else None,
                integrated=real in policy.integrated,
                accessible=accessible,
            )
        )
    return devices


def _entry(device: _Device) -> dict[str, object]:
    fields = device._asdict()
    fields["index"] = fields.pop("place")
    return fields


def _hip_variable(env: Mapping[str, str]) -> str:
    return "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in env else CUDA_VARIABLE


def _from_kernel(machine: Machine, policy: DevicePolicy) -> Findings:
    topology = next((machine.root / path for path in _TOPOLOGIES if (machine.root / path).is_dir()), None)
    if topology is None:
        return None
    second_layer = _hip_variable(machine.env)
    obeyed = re.compile(rf"ROCR_VISIBLE_DEVICES|{second_layer}|{OVERRIDE_VARIABLE}(_[0-9]+)?")
    env = {name: value for name, value in machine.env.items() if obeyed.fullmatch(name)}
    try:
        numbers = sorted((node.name for node in topology.iterdir() if node.name.isdecimal()), key=int)
        nodes = {number: _properties(topology / number) for number in numbers}
        gpus = {number: properties for number, properties in nodes.items() if properties.get("simd_count")}
        devices = _devices(machine.root, gpus, env, policy) if gpus else []
    except (ValueError, OSError) as error:
        return {"error": str(error)}
    if usable := [device for device in devices if device.accessible]:
        devices = _visible(_visible(usable, env.get("ROCR_VISIBLE_DEVICES")), env.get(second_layer))
    return {"devices": list(map(_entry, devices)), "env": env}


def _from_hip(machine: Machine, policy: DevicePolicy) -> Findings:
    """The probe lists every GPU, whatever the user has hidden, so each keeps the index that HIP's variable takes."""
    answer = machine.ask_probe()
    if answer is None or "error" in answer:
        return answer and {"error": answer["error"]}
    devices = [
        _Device(
            name=raw["name"],
            gfx=raw["gfx"],
            place=raw["index"],
            id=None,
            integrated=raw["integrated"] or raw["gfx"] in policy.integrated,
            accessible=True,
            memory_mib=raw["memory_mib"],
        )
        for raw in answer["devices"]
    ]
    variable = _hip_variable(machine.env)
    setting = machine.env.get(variable) or None  # HIP takes an empty one for unset
    env = {variable: setting} if setting else {}
    return {"driver": answer.get("driver"), "devices": list(map(_entry, _visible(devices, setting))), "env": env}


_READERS = {"linux": _from_kernel, "windows": _from_hip}


def detect(machine: Machine, policy: DevicePolicy) -> Findings:
    reader = _READERS.get(machine.system)
    return reader(machine, policy) if reader else None
