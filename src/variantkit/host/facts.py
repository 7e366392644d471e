"""Gathers the fields of a host profile, and checks them against the model."""

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from variantkit.errors import VariantkitError
from variantkit.host import cpu, probe
from variantkit.model.base import newest
from variantkit.model.host import Host
from variantkit.model.spelling import gfx_name, names_wsl
from variantkit.model.target import architecture_of
from variantkit.net.parallel import in_parallel
from variantkit.runtimes import RUNTIMES, detector_for
from variantkit.runtimes.detection import DevicePolicy, Findings, Machine
from variantkit.system.machine import kernel_release, own_platform
from variantkit.system.processes import run
from variantkit.system.windows_cpu import describe_cpu

Fields = Mapping[str, Any]
"""The contents of variants.toml, as plain values."""

_MAX_CPUINFO_BYTES = 64 << 20
_SYSCTL_KEYS = ("hw.optional", "machdep.cpu", "kern.osproductversion", "sysctl.proc_translated")


def cpuinfo(root: Path) -> tuple[str, cpu.CpuFacts] | None:
    try:
        with (root / "proc/cpuinfo").open("rb") as file:
            return cpu.from_cpuinfo(file.read(_MAX_CPUINFO_BYTES).decode(errors="replace").replace("\0", ""))
    except OSError:
        return None


def kernel(release: str) -> dict[str, Any]:
    version = re.match(r"[0-9]+\.[0-9]+", release)
    return {"os": "linux", "os_version": version and version[0], "wsl": names_wsl(release) or None}


def runtimes(system: str, variants: Fields, root: Path | None) -> dict[str, Findings]:
    """Probes the GPU runtimes in parallel, because a driver may take seconds to start."""

    def findings(name: str) -> Findings:
        live = Machine(system, Path("/"), os.environ, partial(probe.probe, name))
        machine = Machine(system, root, {}, lambda: None) if root else live
        table = tables[name] | tables[name].get("systems", {}).get(system, {})
        policy = DevicePolicy(table.get("visible", ()), [gfx_name(gfx) for gfx in table.get("integrated", ())])
        return detectors[name](machine, policy)

    def is_on_system(table: Fields) -> bool:
        return bool(table["targets"].keys() & platforms) or system in table.get("systems", {})

    tables = variants["runtimes"]
    platforms = [name for name in variants["platforms"] if name.startswith(f"{system}/")]
    names = [name for name in tables if name in RUNTIMES and is_on_system(tables[name])]
    detectors = {name: detector_for(name) for name in names}
    return dict(zip(names, in_parallel(findings, names, workers=len(names) or 1), strict=True))


def from_sysctl(text: str, variants: Fields) -> dict[str, Any]:
    return cpu.from_sysctl(text, variants["platforms"]["darwin/aarch64"]["baseline"])


def _musl_version() -> str | None:
    loader = next(Path("/lib").glob("ld-musl-*.so.1"), None)
    found = re.search(r"Version (\S+)", run([loader]).stderr) if loader else None
    return found[1] if found else None


def libstdcxx_version(library: bytes) -> str | None:
    return newest(version.decode() for version in re.findall(rb"GLIBCXX_([0-9][0-9.]{0,40})\0", library))


def _linux(native: dict[str, Any], _variants: Fields) -> dict[str, Any]:
    # The probe has asked CPUID and the OS on one core; the kernel's list covers every core.
    listed = cpuinfo(Path("/"))
    flags = [flag for flag in native["flags"] if listed is None or flag in listed[1]["flags"]]
    library = Path(native["libstdcxx"]).read_bytes() if "libstdcxx" in native else b""
    family = "glibc" if "glibc" in native else "musl"
    return kernel(kernel_release()) | {
        "arch": architecture_of(own_platform()),
        "libc": {"family": family, "version": native.get("glibc") or _musl_version()},
        "libstdcxx": libstdcxx_version(library),
        "cpu": cpu.CpuFacts(model=listed[1]["model"] if listed else "", flags=flags),
    }


def _darwin(native: dict[str, Any], variants: Fields) -> dict[str, Any]:
    fields = from_sysctl(run(["/usr/sbin/sysctl", *_SYSCTL_KEYS]).stdout, variants)
    if not fields["rosetta"]:
        fields["cpu"]["flags"] = [flag for flag in fields["cpu"]["flags"] if flag in native["flags"]]
    return fields


def _windows(native: dict[str, Any], _variants: Fields) -> dict[str, Any]:
    real_cpu = describe_cpu()
    return {
        "os": "windows",
        "arch": architecture_of(own_platform()),
        "os_version": kernel_release(),
        "emulated": real_cpu.is_arm or None,
        "msvc_runtime": native.get("msvc_runtime"),
        "cpu": cpu.CpuFacts(model=real_cpu.model, flags=native["flags"]),
    }


_READERS = {"linux": _linux, "darwin": _darwin, "windows": _windows}


def of_this_machine(variants: Fields) -> dict[str, Any]:
    system = own_platform().partition("/")[0]
    native = probe.probe("cpu") or {}
    if "flags" not in native:
        raise VariantkitError(
            f"Cannot tell what this CPU has: {native.get('error')}.",
            "Check VARIANTKIT_RUNNER, or describe the machine with --host FILE.",
        )
    return _READERS[system](native, variants) | runtimes(system, variants, None)


def checked(found: dict[str, Any]) -> Host:
    try:
        return Host.model_validate(found)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        message = f"The machine reports a value that makes no sense: {place} is {fault['input']!r:.80}."
        raise VariantkitError(message, "Describe the machine with --host FILE instead.") from None
