"""The machine that a log shows at a problem, as a host for the selector, and which of its devices failed. Pure."""

import re
from dataclasses import dataclass

from pydantic import ValidationError

from variantkit.doctor.crashes.patterns import facts
from variantkit.doctor.crashes.problems import Problem
from variantkit.doctor.crashes.search import Match
from variantkit.doctor.crashes.timeline import Span, Timeline
from variantkit.model.base import version_key
from variantkit.model.host import Device, Host
from variantkit.model.policy.variants import Variants
from variantkit.model.spelling import KNOWN_FLAGS, platform_name

_LISTING_GAP = 12
"""Devices more lines apart than this belong to two different lists."""
_ANY_HOST = {"os": "linux", "arch": "x86_64", "cpu": {"flags": ()}}
_HOST_SYSTEMS = {"macos": "darwin", "windows": "windows"}
_DEVICE_FIELDS = ("name", "capability", "gfx", "type", "driver")


@dataclass(frozen=True)
class LoggedDevice:
    runtime: str
    device: Device
    match: Match
    index: str | None

    @property
    def target(self) -> str | None:
        fields = self.device.model_dump()
        return f"compute capability {fields['capability']}" if "capability" in fields else fields.get("gfx")

    @property
    def description(self) -> str:
        name = self.device.name if "name" in self.device.model_fields_set else None
        return ", ".join(filter(None, (f"device {self.index}" if self.index else None, name, self.target)))


@dataclass(frozen=True)
class Hardware:
    host: Host
    """Without its devices, which `with_devices` adds."""
    system: str
    """linux, macos, windows or android."""
    runtime: str | None
    """The runtime at fault."""
    listed: tuple[LoggedDevice, ...]
    suspects: tuple[LoggedDevice, ...]
    """The devices that may have failed. There is one if the log tells which."""
    driver: str | None
    gpus_in_use: str
    """zero, one, several or unknown."""

    def with_devices(self, runtime: str, devices: list[dict[str, object]]) -> Host:
        found = {"devices": devices, "driver": self.driver if runtime == self.runtime else None}
        return Host.model_validate(self.host.to_json() | {runtime: found})


def _device(runtime: str, match: Match) -> LoggedDevice | None:
    """None if the line says too little for a device of that runtime."""
    fields = {name: value for name, value in match.values.items() if name in _DEVICE_FIELDS}
    for pattern, known in facts().cards.items():
        if match.values.get("by_name") and re.search(pattern, fields.get("name", ""), re.IGNORECASE):
            fields = known | fields
    try:
        host = Host.model_validate(_ANY_HOST | {runtime: {"devices": [fields]}})
    except ValidationError:
        return None
    return LoggedDevice(runtime, host.devices(runtime)[0], match, match.values.get("index"))


def _listing(runtime: str, problem: Problem, timeline: Timeline) -> list[LoggedDevice]:
    """The last list of that runtime's devices before the problem."""
    earlier = timeline.within("device", Span(timeline.session(problem.first.at).start, problem.first.at + 1))
    listed: list[Match] = []
    for match in reversed([each for each in earlier if each.values["runtime"] == runtime]):
        if listed and (listed[0].line - match.line > _LISTING_GAP or listed[0].values.get("index") == "0"):
            break
        listed.insert(0, match)
    devices = (_device(runtime, match) for match in listed)
    return [each for each in devices if each and each.device.kind != "software"]


def _runtime(problem: Problem, timeline: Timeline, variants: Variants) -> str | None:
    """The runtime that the problem names, or else the last that the log named among those that its rule allows."""
    if named := variants.runtime_named(problem.values.get("runtime", "").lower()):
        return named
    earlier = timeline.within("device", Span(timeline.session(problem.first.at).start, problem.first.at))
    words = sorted(timeline.within("runtime", problem.attempt), key=lambda each: abs(each.line - problem.first.line))
    own = [each for each in words if each.line == problem.first.line]
    seen = [*own, *reversed(earlier), *words]
    names = (variants.runtime_named(each.values["runtime"].lower()) for each in seen)
    possible = problem.rule.runtimes
    return next((name for name in names if name in possible), possible[0] if len(possible) == 1 else None)


def _load(problem: Problem, timeline: Timeline) -> Span:
    """The attempt that loaded the model. Wrong output may be shown later, by a client."""
    session = timeline.session(problem.first.at)
    loads = [timeline.nearest(fact, problem.first, problem.attempt, session) for fact in ("gpu_used", "cpu_used")]
    last = max((each.at for each in loads if each), default=None)
    return timeline.attempt(last) if problem.rule.signs and last is not None else problem.attempt


def _gpus_in_use(runtime: str | None, listed: list[LoggedDevice], problem: Problem, timeline: Timeline) -> str:
    load, session = _load(problem, timeline), timeline.session(problem.first.at)
    chosen = {each.values["index"] for each in timeline.within("chosen", load)}
    uses_gpu = timeline.within("gpu_used", load) or timeline.within("offloaded", load)
    if timeline.within("cpu_asked", timeline.launch(load.start)) and not timeline.within("offloaded", load):
        return "zero"
    if timeline.within("cpu_used", load) and not uses_gpu:
        return "zero"
    # Unless it is told otherwise, llama spreads a model over every CUDA or ROCm device.
    may_spread = not chosen and runtime != "vulkan" and timeline.value("engine", problem.first) != "whisper"
    if len(chosen) > 1 or (may_spread and (len(listed) > 1 or timeline.within("second_gpu", session))):
        return "several"
    return "one" if uses_gpu or listed or runtime else "unknown"


def system_at(at: Match, timeline: Timeline) -> str:
    """Linux, unless the log shows another."""
    return "android" if timeline.within("android") else timeline.value("os", at) or "linux"


def _suspects(runtime: str, listed: list[LoggedDevice], problem: Problem, timeline: Timeline) -> list[LoggedDevice]:
    for own in filter(
        None, (_device(runtime, each) for each in problem.evidence if each.values.keys() & _DEVICE_FIELDS)
    ):
        return [next((each for each in listed if each.target == own.target), own)]
    blamed = timeline.within("blamed", Span(problem.first.at, problem.attempt.end))
    index = problem.values.get("index") or (blamed[0].values["index"] if blamed else None)
    if index and any(each.index for each in listed):
        return [each for each in listed if each.index == index]
    in_use = {each.values["index"] for each in timeline.within("chosen", _load(problem, timeline))}
    suspects = [each for each in listed if each.index in in_use] or listed
    if archs := re.findall(r"[0-9]{3,4}", problem.values.get("archs", "")):
        oldest = version_key(f"{min(map(int, archs)) / 100:.1f}")
        too_old = [each for each in suspects if version_key(getattr(each.device, "capability", "99")) < oldest]
        return too_old or suspects
    return suspects


def _host(problem: Problem, timeline: Timeline, variants: Variants) -> Host:
    system = _HOST_SYSTEMS.get(system_at(problem.first, timeline), "linux")
    arch = problem.values.get("arch") or timeline.value("arch", problem.first)
    arch = platform_name(arch or ("aarch64" if system == "darwin" else "x86_64"))
    is_emulated = f"{system}/{arch}" not in variants.platforms  # Windows on Arm runs the x86-64 parts
    arch = "x86_64" if is_emulated else arch
    platform = f"{system}/{arch}"
    listed_flags = KNOWN_FLAGS.intersection((timeline.value("flags", problem.first) or "").split())
    flags = {*variants.platforms[platform].baseline, *listed_flags}
    # ggml loads a CPU module only where the CPU has its level.
    level = problem.values.get("level") or timeline.value("level", problem.first)
    if level in variants.levels(platform):
        flags.update(variants.level_flags(platform, level))
    return Host.model_validate({"os": system, "arch": arch, "emulated": is_emulated, "cpu": {"flags": sorted(flags)}})


def hardware_at(problem: Problem, timeline: Timeline, variants: Variants) -> Hardware:
    runtime = _runtime(problem, timeline, variants)
    driver = timeline.nearest("driver", problem.first, timeline.session(problem.first.at))
    listed = _listing(runtime, problem, timeline) if runtime else []
    gpus_in_use = _gpus_in_use(runtime, listed, problem, timeline)
    is_gpu_cleared = problem.rule.signs and gpus_in_use == "zero"
    return Hardware(
        host=_host(problem, timeline, variants),
        system=system_at(problem.first, timeline),
        runtime=runtime,
        listed=tuple(listed),
        suspects=tuple(_suspects(runtime, listed, problem, timeline)) if runtime and not is_gpu_cleared else (),
        gpus_in_use=gpus_in_use,
        driver=driver.values["version"] if driver and driver.values["runtime"] == runtime else None,
    )
