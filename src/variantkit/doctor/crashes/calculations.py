"""Values that a log gives only by arithmetic or by decoding. Pure."""

import math
import struct

from variantkit.binaries import aarch64, x86
from variantkit.binaries.binary import UNNAMED
from variantkit.doctor.crashes.search import Match
from variantkit.doctor.crashes.timeline import Timeline

_TRAPS = ("ud0", "ud1", "ud2", "udf", "brk")
_WORD = struct.Struct("<I")
_DEFAULT_PERIOD = "100000"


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


def _instruction(code: bytes, arch: str | None) -> dict[str, str] | None:
    arch, instruction, flags = _decode(code, arch)
    if instruction.startswith(_TRAPS):
        return None
    if not flags:
        return {}
    features = [flag.upper() for flag in flags if flag != UNNAMED]
    if UNNAMED in flags:
        features.append(f"{'perhaps more' if features else 'something'} that cannot be named, as {x86.NO_FULL_DECODER}")
    return {"arch": arch, "instruction": instruction, "features": " and ".join(features)}


def quota_at(at: Match, timeline: Timeline) -> Match | None:
    """The line that gives a CPU quota. A pod's `cpu:` counts only under `limits:`, and not under `requests:`."""
    headings = {each.line for each in timeline.within("pod_limits")}
    limits = [each for each in timeline.within("pod_cpu") if each.line - 1 in headings]
    return timeline.nearest("quota", at) or (limits[-1] if limits else None)


def _excess_threads(values: dict[str, str]) -> dict[str, str]:
    period = int(values.get("period", _DEFAULT_PERIOD))
    cpus = float(values["quota"]) / period if period else 0
    is_over = 0 < math.ceil(cpus) < int(values["threads"])
    return {"cpus": f"{cpus:g}", "enough": str(math.ceil(cpus))} if is_over else {}


def calculated_values(values: dict[str, str], at: Match, timeline: Timeline) -> dict[str, str] | None:
    """None for a deliberate trap, such as ud2, where the CPU lacks nothing."""
    if "bytes" in values:
        code = bytes(int(byte.strip("<>"), 16) for byte in values["bytes"].split())
        return _instruction(code, timeline.value("arch", at))
    if "word" in values:
        return _instruction(_WORD.pack(int(values["word"], 16)), "aarch64")
    if "quota" in values:
        return _excess_threads(values)
    return {}
