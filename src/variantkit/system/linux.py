"""What Linux tells beyond POSIX, through /proc, cgroups and the dynamic loader's configuration."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

from variantkit.model.target import LINUX
from variantkit.system.posix import Posix

# Where a container sees its own limit, under cgroup v2 and v1.
_MEMORY_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


class Linux(Posix):
    target = LINUX

    def is_running_from(self, directory: Path) -> bool:
        # Not /proc/PID/exe: under an emulator or in an embedding program, that names another file.
        prefix = b" %s/" % os.fsencode(directory.resolve()).replace(b"\n", rb"\012")
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if prefix in (process / "maps").read_bytes():
                    return True
        return False

    def cpu_count(self) -> int:
        return len(os.sched_getaffinity(0))

    def memory_bytes(self) -> int:
        amounts = [super().memory_bytes()]
        for limit in _MEMORY_LIMITS:
            with suppress(OSError, ValueError):
                amounts.append(int(limit.read_text()))
        return min(amounts)

    def swap_bytes(self) -> int:
        with suppress(OSError):
            if found := re.search(r"SwapTotal: *([0-9]+) kB", Path("/proc/meminfo").read_text()):
                return int(found[1]) * 1024
        return 0

    def library_directories(self) -> list[Path]:
        listed = [
            line.strip()
            for file in sorted(Path("/etc/ld.so.conf.d").glob("*.conf"))
            for line in file.read_text(errors="replace").splitlines()
            if line.startswith("/")
        ]
        usual = (f"/usr/lib/{platform.machine()}-linux-gnu", "/usr/lib64", "/lib64")
        return [*map(Path, (*listed, *usual)), *super().library_directories()]
