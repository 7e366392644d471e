"""CPU flags from /proc/cpuinfo and from macOS's sysctl. Pure."""

import re
from collections.abc import Iterable
from typing import TypedDict

from variantkit.model.base import is_older
from variantkit.model.spelling import KNOWN_FLAGS, cpu_flag

_LATER_APPLE_FLAGS = ("i8mm", "bf16", "sme", "sme2")
_FIRST_MACOS_TO_SAVE_AVX512 = "12.2"


class CpuFacts(TypedDict):
    model: str
    flags: list[str]


def _fields(text: str) -> list[tuple[str, str]]:
    return [
        (key.strip(), value.strip())
        for key, colon, value in (line.partition(":") for line in text.splitlines())
        if colon
    ]


def from_cpuinfo(text: str) -> tuple[str, CpuFacts] | None:
    """The architecture, and the flags that every core lists."""
    fields = _fields(text)
    cores = [(key, set(value.split())) for key, value in fields if key in ("flags", "Features") and value]
    if not cores:
        return None
    flags = sorted(
        flag for flag in set.intersection(*(flags for _, flags in cores)) if re.fullmatch(r"\w{1,40}", flag, re.ASCII)
    )
    model = next((" ".join(value.split())[:200] for key, value in fields if key == "model name"), "")
    return "x86_64" if cores[0][0] == "flags" else "aarch64", CpuFacts(model=model, flags=list(map(cpu_flag, flags)))


def from_sysctl(text: str, apple_baseline: Iterable[str]) -> dict[str, object]:
    """The fields of a host profile. Under Rosetta it describes the real CPU, whose native parts are the ones to use."""
    values = dict(_fields(text))
    version = values.get("kern.osproductversion")
    is_arm = "1" in (values.get("hw.optional.arm64"), values.get("hw.optional.arm.FEAT_LSE"))
    if is_arm:
        later = (flag for flag in _LATER_APPLE_FLAGS if values.get(f"hw.optional.arm.FEAT_{flag.upper()}") == "1")
        flags = {*apple_baseline, *later}  # macOS 11 has no key for any of the baseline
    else:
        listed = " ".join(values.get(f"machdep.cpu.{key}", "") for key in ("features", "leaf7_features", "extfeatures"))
        flags = {cpu_flag(word) for word in listed.split()} & KNOWN_FLAGS
        if values.get("hw.optional.avx512f") != "1" or is_older(version, _FIRST_MACOS_TO_SAVE_AVX512):
            flags = {flag for flag in flags if not flag.startswith("avx512")}
    translated = values.get("sysctl.proc_translated") == "1" or (is_arm and values.get("hw.optional.x86_64") == "1")
    return {
        "os": "darwin",
        "arch": "aarch64" if is_arm else "x86_64",
        "os_version": version,
        "rosetta": translated or None,
        "cpu": CpuFacts(model=values.get("machdep.cpu.brand_string", ""), flags=sorted(flags)),
    }
