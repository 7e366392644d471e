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


def amd_machine(root, gpus, render_nodes):
    """For `in_mount`: a kernel's view of GPUs, each a gfx_target_version and a unique_id, with renderD128 first."""
    for number, (version, unique_id) in enumerate([(0, 0), *gpus]):
        node = root / f"virtual/kfd/kfd/topology/nodes/{number}"
        node.mkdir(parents=True)
        facts = {"simd_count": number, "gfx_target_version": version, "drm_render_minor": 127 + number}
        lines = (f"{name} {value}\n" for name, value in (facts | {"unique_id": unique_id}).items())
        (node / "properties").write_text("".join(lines))
    (root / "dev/dri").mkdir(parents=True)
    for name in ("kfd", "null", *(f"dri/renderD{minor}" for minor in render_nodes)):
        (root / "dev" / name).touch()
    return f"mount --bind {root}/virtual /sys/devices/virtual && mount --bind {root}/dev /dev"
