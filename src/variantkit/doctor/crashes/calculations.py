"""Values that a log gives only by arithmetic, comparison or decoding. Pure.

A cause's rule names one of the `CALCULATIONS`. It returns more values, or None if the cause does not apply after all.
"""

import math
import struct
from collections.abc import Callable

from variantkit.binaries import aarch64, x86
from variantkit.binaries.binary import UNNAMED
from variantkit.doctor.crashes.search import Match
from variantkit.doctor.crashes.timeline import Span, Timeline

_TRAPS = ("ud0", "ud1", "ud2", "udf", "brk")
_WORD = struct.Struct("<I")
_DEFAULT_PERIOD = "100000"
_ABSURD_FOR_ANY_MODEL = 1000
_VISIBLE_DEVICES = {"vulkan": "GGML_VK_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}
Values = dict[str, str]


def _arm_words(code: bytes) -> list[tuple[str, tuple[str, ...]]]:
    return [aarch64.classify(word) for (word,) in _WORD.iter_unpack(code[: len(code) // _WORD.size * _WORD.size])]


def _decode(code: bytes, arch: str | None) -> tuple[str, str, tuple[str, ...]]:
    """The architecture, the first instruction and its flags. With no `arch`, it takes the one that explains a crash."""
    words = _arm_words(code)
    if words and arch == "aarch64":
        return arch, *words[0]
    instruction, flags = x86.decoder().decode_first(code)
    if words and arch is None and words[0][1] and not instruction.startswith(_TRAPS):
        is_all_arm = len(words) > 1 and all(text for text, _ in words)
        if is_all_arm or not flags:
            return "aarch64", *words[0]
    return "x86_64", instruction, flags


def _features(code: bytes, arch: str | None) -> Values | None:
    """None for a deliberate trap, such as ud2, where the CPU lacks nothing."""
    arch, instruction, flags = _decode(code, arch)
    if instruction.startswith(_TRAPS):
        return None
    if not flags:
        return {}
    features = [flag.upper() for flag in flags if flag != UNNAMED]
    if UNNAMED in flags:
        features.append(f"{'perhaps more' if features else 'something'} that cannot be named, as {x86.NO_FULL_DECODER}")
    return {"arch": arch, "instruction": instruction, "features": " and ".join(features)}


def _instruction(values: Values, at: Match, timeline: Timeline) -> Values | None:
    if "bytes" in values:
        code = bytes(int(byte.strip("<>"), 16) for byte in values["bytes"].split())
        return _features(code, timeline.value("arch", at))
    return _features(_WORD.pack(int(values["word"], 16)), "aarch64") if "word" in values else {}


def quota_at(at: Match, timeline: Timeline) -> Match | None:
    """The line that gives a CPU quota. A pod's `cpu:` counts only under `limits:`, and not under `requests:`."""
    headings = {each.line for each in timeline.within("pod_limits")}
    limits = [each for each in timeline.within("pod_cpu") if each.line - 1 in headings]
    return timeline.nearest("quota", at) or (limits[-1] if limits else None)


def _quota(values: Values, _at: Match, _timeline: Timeline) -> Values | None:
    period = int(values.get("period", _DEFAULT_PERIOD))
    cpus = float(values.get("quota", 0)) / period if period else 0
    is_over = 0 < math.ceil(cpus) < int(values["threads"])
    return {"cpus": f"{cpus:g}", "enough": str(math.ceil(cpus))} if is_over else None


def _threads(values: Values, _at: Match, _timeline: Timeline) -> Values | None:
    return {"enough": values["cpus"]} if int(values["threads"]) > int(values["cpus"]) else None


def _layers(values: Values, _at: Match, _timeline: Timeline) -> Values | None:
    """It applies if less than half of the model is on the GPU."""
    on_gpu, whole = values.get("offloaded") or values["percent"], values.get("total", 100)
    return {} if 2 * int(on_gpu) < int(whole) - 1 else None


def _capable_cpu(_values: Values, at: Match, timeline: Timeline) -> Values | None:
    """It applies unless the log shows a real CPU that has no AVX."""
    flags = set((timeline.value("flags", at) or "").split())
    lacks_avx = not flags & {"avx", "asimd", "hypervisor"} if flags else timeline.within("old_cpu")
    return None if lacks_avx else {}


def _perplexity(values: Values, at: Match, timeline: Timeline) -> Values | None:
    """Some models score a few hundred when all is well."""
    scores_high = timeline.within("high_perplexity_model", timeline.launch(at.at))
    return None if scores_high and int(values["perplexity"]) < _ABSURD_FOR_ANY_MODEL else {}


def _device(listed: Match) -> str:
    """As ggml names it, such as Vulkan1."""
    return listed.values.get("runtime", "") + listed.values.get("index", "")


def _integrated_gpu(values: Values, at: Match, timeline: Timeline) -> Values | None:
    """It applies if the device in use was last listed as integrated, and the session shows a discrete one too."""
    session, runtime = timeline.session(at.at), values["runtime"].lower()
    earlier = Span(session.start, at.at)
    listed = [*timeline.within("integrated_gpu", earlier), *timeline.within("discrete_gpu", earlier)]
    same = [each for each in listed if _device(each).lower() == f"{runtime}{values['index']}"]
    in_use = max(same, key=lambda each: each.at, default=None)
    others = timeline.within("discrete_gpu", session)
    if not in_use or in_use.key != "integrated_gpu" or not others:
        return None
    discrete = max(others, key=lambda each: _device(each).lower().startswith(runtime))
    names = {"integrated": in_use.values["gpu"], "discrete": discrete.values["gpu"]}
    device = _device(discrete)
    if not device.lower().startswith(runtime):
        return names | {"missed_by": values["runtime"]}
    variable = {"visible_devices": _VISIBLE_DEVICES[runtime]} if runtime in _VISIBLE_DEVICES else {}
    return names | variable | {"discrete_device": device, "discrete_index": device[len(runtime) :]}


CALCULATIONS: dict[str, Callable[[Values, Match, Timeline], Values | None]] = {
    "instruction": _instruction,
    "quota": _quota,
    "threads": _threads,
    "layers": _layers,
    "capable_cpu": _capable_cpu,
    "perplexity": _perplexity,
    "integrated_gpu": _integrated_gpu,
}
