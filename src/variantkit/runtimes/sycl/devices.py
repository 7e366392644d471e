"""Intel's GPUs, as Level Zero lists them."""

from variantkit.runtimes.detection import DevicePolicy, Findings, Machine

AFFINITY_VARIABLE = "ZE_AFFINITY_MASK"
BACKEND = "level_zero"


def _is_selected(index: int, selector: str) -> bool:
    """Terms such as `level_zero:0,1` are joined by `;`, and one that starts with `!` takes devices away."""
    accepted: list[bool] = []
    discarded: list[bool] = []
    for term in filter(None, selector.lower().replace(" ", "").split(";")):
        backend, _, devices = term.removeprefix("!").partition(":")
        matches = backend in (BACKEND, "*") and not {"*", "gpu", str(index)}.isdisjoint(devices.split(","))
        (discarded if term.startswith("!") else accepted).append(matches)
    return (not accepted or any(accepted)) and not any(discarded)


def detect(machine: Machine, policy: DevicePolicy) -> Findings:
    answer = machine.ask_probe()
    if answer is None or "error" in answer:
        return answer and {"error": answer["error"]}
    env = {name: machine.env[name] for name in (*policy.visible, AFFINITY_VARIABLE) if name in machine.env}
    selector = next((env[name] for name in policy.visible if name in env), "")
    return {"devices": [device for device in answer["devices"] if _is_selected(device["index"], selector)], "env": env}
