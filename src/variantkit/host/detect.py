"""The host profile of this machine, or of a captured one."""

from pathlib import Path
from typing import Any

from variantkit.config.project import Project
from variantkit.config.reader import read_text
from variantkit.errors import InputError
from variantkit.host import facts
from variantkit.model.host import Host
from variantkit.model.policy.variants import Variants


def _captured(root: Path, variants: facts.Fields) -> dict[str, Any]:
    if (root / "sysctl.txt").is_file():
        return facts.from_sysctl(read_text(root / "sysctl.txt"), variants)
    if (found := facts.cpuinfo(root)) is None:
        raise InputError(
            f"{root} has no proc/cpuinfo that lists CPU flags, and no sysctl.txt.",
            "Copy /proc/cpuinfo to DIR/proc/cpuinfo, or on macOS save `sysctl -a` as DIR/sysctl.txt.",
        )
    release = root / "proc/sys/kernel/osrelease"
    kernel = facts.kernel(read_text(release) if release.is_file() else "")
    return kernel | {"arch": found[0], "cpu": found[1]} | facts.runtimes("linux", variants, root)


def detect(root: Path | None = None, variants: Variants | None = None) -> Host:
    fields = (variants or Project.load().variants).model_dump(include={"platforms", "runtimes"}, exclude_unset=True)
    return facts.checked(_captured(root, fields) if root else facts.of_this_machine(fields))
