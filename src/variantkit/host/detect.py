"""The host profile of this machine, or of a captured one."""

import os
import platform
import re
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from variantkit.config.project import Project
from variantkit.config.reader import read_text
from variantkit.errors import InputError, VariantkitError
from variantkit.host import cpu, probe
from variantkit.host.machine import own_platform
from variantkit.model.base import newest
from variantkit.model.host import Cpu, Host, names_wsl
from variantkit.model.variants import Variants
from variantkit.net.parallel import in_parallel
from variantkit.processes import run
from variantkit.runtimes import all_rules, support_for
from variantkit.runtimes.support import Findings, Machine

_MAX_CPUINFO_BYTES = 64 << 20
_SYSCTL_KEYS = ("hw.optional", "machdep.cpu", "kern.osproductversion", "sysctl.proc_translated")


def _cpuinfo(root: Path) -> tuple[str, Cpu] | None:
    try:
        with (root / "proc/cpuinfo").open("rb") as file:
            return cpu.from_cpuinfo(file.read(_MAX_CPUINFO_BYTES).decode(errors="replace").replace("\0", ""))
    except OSError:
        return None


def _kernel(release: str) -> dict[str, Any]:
    version = re.match(r"[0-9]+\.[0-9]+", release)
    return {"os": "linux", "os_version": version and version[0], "wsl": names_wsl(release) or None}


def _runtimes(system: str, variants: Variants, root: Path | None) -> dict[str, Findings]:
    """Side by side, since a driver may take seconds to start."""

    def findings(name: str) -> Findings:
        machine = (
            Machine(root, {}, lambda: None) if root else Machine(Path("/"), os.environ, partial(probe.probe, name))
        )
        return support_for(name).detect(machine, variants.runtimes[name])

    on_system = [name for name in variants.platforms if name.startswith(f"{system}/")]
    names = [rules.name for rules in all_rules(variants) if rules.policy.targets.keys() & on_system]
    return dict(zip(names, in_parallel(findings, names, workers=len(names) or 1), strict=True))


def _from_sysctl(text: str, variants: Variants) -> dict[str, Any]:
    return cpu.from_sysctl(text, variants.platforms["darwin/aarch64"].baseline)


def _captured(root: Path, variants: Variants) -> dict[str, Any]:
    if (root / "sysctl.txt").is_file():
        return _from_sysctl(read_text(root / "sysctl.txt"), variants)
    if (found := _cpuinfo(root)) is None:
        raise InputError(
            f"{root} has no proc/cpuinfo that lists CPU flags, and no sysctl.txt.",
            "Copy /proc/cpuinfo to DIR/proc/cpuinfo, or on macOS save `sysctl -a` as DIR/sysctl.txt.",
        )
    release = root / "proc/sys/kernel/osrelease"
    kernel = _kernel(read_text(release) if release.is_file() else "")
    return kernel | {"arch": found[0], "cpu": found[1]} | _runtimes("linux", variants, root)


def _musl_version() -> str | None:
    loader = next(Path("/lib").glob("ld-musl-*.so.1"), None)
    found = re.search(r"Version (\S+)", run([loader]).stderr) if loader else None
    return found[1] if found else None


def libstdcxx_version(library: bytes) -> str | None:
    return newest(version.decode() for version in re.findall(rb"GLIBCXX_([0-9][0-9.]{0,40})\0", library))


def _linux(native: dict[str, Any]) -> dict[str, Any]:
    # The probe has asked CPUID and the OS on one core; the kernel's list covers every core.
    listed = _cpuinfo(Path("/"))
    flags = [flag for flag in native["flags"] if listed is None or flag in listed[1].flags]
    library = Path(native["libstdcxx"]).read_bytes() if "libstdcxx" in native else b""
    family = "glibc" if "glibc" in native else "musl"
    return _kernel(platform.release()) | {
        "arch": own_platform().partition("/")[2],
        "libc": {"family": family, "version": native.get("glibc") or _musl_version()},
        "libstdcxx": libstdcxx_version(library),
        "cpu": Cpu(model=listed[1].model if listed else "", flags=tuple(flags)),
    }


def _darwin(native: dict[str, Any], variants: Variants) -> dict[str, Any]:
    fields = _from_sysctl(run(["/usr/sbin/sysctl", *_SYSCTL_KEYS]).stdout, variants)
    if not fields["rosetta"]:
        agreed = tuple(flag for flag in fields["cpu"].flags if flag in native["flags"])
        fields["cpu"] = fields["cpu"].model_copy(update={"flags": agreed})
    return fields


def _live(variants: Variants) -> dict[str, Any]:
    system = own_platform().partition("/")[0]
    native = probe.probe("cpu") or {}
    if "flags" not in native:
        raise VariantkitError(
            f"Cannot tell what this CPU has: {native.get('error')}.",
            "Check VARIANTKIT_RUNNER, or describe the machine with --host FILE.",
        )
    machine = _linux(native) if system == "linux" else _darwin(native, variants)
    return machine | _runtimes(system, variants, None)


def detect(root: Path | None = None, variants: Variants | None = None) -> Host:
    variants = variants or Project.load().variants
    try:
        return Host.model_validate(_captured(root, variants) if root else _live(variants))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        message = f"The machine reports a value that makes no sense: {place} is {fault['input']!r:.80}."
        raise VariantkitError(message, "Describe the machine with --host FILE instead.") from None
