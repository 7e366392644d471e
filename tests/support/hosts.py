"""Host profiles, written for these tests."""

import json

from variantkit.model.host import Host

SSE42 = ["sse", "sse2", "pni", "ssse3", "sse4_1", "sse4_2", "popcnt"]
HASWELL = [*SSE42, "avx", "f16c", "fma", "avx2", "bmi1", "bmi2"]
ARM_DOTPROD = ["fp", "asimd", "atomics", "crc32", "asimdrdm", "asimddp"]


def profile(flags=HASWELL, **fields):
    return {"format": 1, "os": "linux", "arch": "x86_64", "cpu": {"flags": flags}} | fields


def host(flags=HASWELL, **fields):
    return Host.model_validate(profile(flags, **fields))


def host_file(path, flags=HASWELL, **fields):
    path.write_text(json.dumps(profile(flags, **fields)))
    return path


def cuda(*capabilities, driver="12.9"):
    return {"driver": driver, "devices": [{"name": f"card {each}", "capability": each} for each in capabilities]}


def rocm(*targets):
    return {"devices": [{"name": f"card {gfx}", "gfx": gfx} for gfx in targets]}
