"""NVIDIA's GPUs, as its driver lists them."""

from variantkit.runtimes.detection import DevicePolicy, Findings, Machine

_MEANINGS = {
    803: "the driver's library and its kernel module are different versions; reboot after a driver update",
    804: "the driver's library is a forward-compatibility copy that this GPU does not support",
}


def detect(machine: Machine, policy: DevicePolicy) -> Findings:
    answer = machine.ask_probe()
    if answer is None:
        return None
    if "error" in answer:
        meaning = _MEANINGS.get(answer.get("code", 0))
        return {"error": f"{answer['error']}: {meaning}" if meaning else answer["error"]}
    return answer | {"env": {name: machine.env[name] for name in policy.visible if name in machine.env}}
