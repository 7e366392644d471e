"""The host profile of this machine, or of a captured one."""

import os
import platform
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from variantkit.config.reader import read_text
from variantkit.errors import InputError, VariantkitError
from variantkit.host import cpu, probe
from variantkit.host.kfd import detect_rocm
from variantkit.host.machine import own_platform
from variantkit.model.base import newest
from variantkit.model.host import Cpu, Host
from variantkit.processes import run

_MAX_CPUINFO_BYTES = 64 << 20
_SYSCTL_KEYS = ("hw.optional", "machdep.cpu", "kern.osproductversion", "sysctl.proc_translated")


def _cpuinfo(root: Path) -> tuple[str, Cpu] | None:
    try:
        with (root / "proc/cpuinfo").open("rb") as file:
            return cpu.from_cpuinfo(file.read(_MAX_CPUINFO_BYTES).decode(errors="replace").replace("\0", ""))
    except OSError:
        return None


def _kernel_version(release: str) -> str | None:
    return found[0] if (found := re.match(r"[0-9]+\.[0-9]+", release)) else None


def _captured(root: Path) -> dict[str, Any]:
    if (root / "sysctl.txt").is_file():
        return cpu.from_sysctl(read_text(root / "sysctl.txt"))
    if (found := _cpuinfo(root)) is None:
        raise InputError(
            f"{root} has no proc/cpuinfo that lists CPU flags, and no sysctl.txt.",
            "Copy /proc/cpuinfo to DIR/proc/cpuinfo, or on macOS save `sysctl -a` as DIR/sysctl.txt.",
        )
    release = root / "proc/sys/kernel/osrelease"
    version = _kernel_version(read_text(release)) if release.is_file() else None
    return {"os": "linux", "arch": found[0], "os_version": version, "cpu": found[1], "rocm": detect_rocm(root, {})}


def _musl_version() -> str | None:
    loader = next(Path("/lib").glob("ld-musl-*.so.1"), None)
    found = re.search(r"Version (\S+)", run([loader]).stderr) if loader else None
    return found[1] if found else None


def _linux(native: dict[str, Any]) -> dict[str, Any]:
    # The probe has asked CPUID and the OS on one core; the kernel's list covers every core.
    listed = _cpuinfo(Path("/"))
    flags = [flag for flag in native["flags"] if listed is None or flag in listed[1].flags]
    library = Path(native["libstdcxx"]).read_bytes() if "libstdcxx" in native else b""
    family = "glibc" if "glibc" in native else "musl"
    return {
        "os": "linux",
        "arch": own_platform().partition("/")[2],
        "os_version": _kernel_version(platform.release()),
        "libc": {"family": family, "version": native.get("glibc") or _musl_version()},
        "libstdcxx": newest(version.decode() for version in re.findall(rb"GLIBCXX_([0-9.]+)\0", library)),
        "cpu": Cpu(model=listed[1].model if listed else "", flags=tuple(flags)),
        "rocm": detect_rocm(Path("/"), os.environ),
    }


def _darwin(native: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = cpu.from_sysctl(run(["/usr/sbin/sysctl", *_SYSCTL_KEYS]).stdout)
    if not fields["rosetta"]:
        agreed = tuple(flag for flag in fields["cpu"].flags if flag in native["flags"])
        fields["cpu"] = fields["cpu"].model_copy(update={"flags": agreed})
    return fields


def _live() -> dict[str, Any]:
    is_linux = own_platform().startswith("linux/")
    subjects = ("cpu", "cuda", "vulkan") if is_linux else ("cpu", "metal")
    with ThreadPoolExecutor() as pool:
        answers = dict(zip(subjects, pool.map(probe.probe, subjects), strict=True))
    native = answers["cpu"] or {}
    if "flags" not in native:
        raise VariantkitError(
            f"Cannot tell what this CPU has: {native.get('error')}.",
            "Check VARIANTKIT_RUNNER, or describe the machine with --host FILE.",
        )
    if not is_linux:
        return _darwin(native) | {"metal": answers["metal"]}
    return _linux(native) | {
        "cuda": probe.cuda_runtime(answers["cuda"], os.environ),
        "vulkan": probe.vulkan_runtime(answers["vulkan"], os.environ),
    }


def detect(root: Path | None = None) -> Host:
    try:
        return Host.model_validate(_captured(root) if root else _live())
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        message = f"The machine reports a value that makes no sense: {place} is {fault['input']!r:.80}."
        raise VariantkitError(message, "Describe the machine with --host FILE instead.") from None
