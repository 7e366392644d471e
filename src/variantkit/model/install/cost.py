"""What getting some parts will take."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

MEGABYTE, GIGABYTE = 10**6, 10**9
# A guess at the share of a build that more cores do not shorten: configuring, linking, the audit.
_SERIAL_SHARE = 0.1


def size(count: int) -> str:
    return f"{count / GIGABYTE:.2f} GB" if count >= GIGABYTE else f"{count / MEGABYTE:.1f} MB"


def rough_size(count: int) -> str:
    return f"{count / GIGABYTE:.1f} GB" if count >= GIGABYTE else f"{math.ceil(count / MEGABYTE)} MB"


@dataclass(frozen=True)
class Cost:
    downloads: Mapping[str, int] = field(default_factory=dict)
    """Bytes, by what they are for; 0 if nobody knows."""
    compiles: tuple[str, ...] = ()
    two_core_minutes: float = 0
    disk: int = 0
    """In the cache."""
    memory: int = 0
    """Of the hungriest step."""

    def __bool__(self) -> bool:
        return bool(self.downloads or self.compiles)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            {**self.downloads, **other.downloads},
            (*self.compiles, *other.compiles),
            self.two_core_minutes + other.two_core_minutes,
            self.disk + other.disk,
            max(self.memory, other.memory),
        )

    @property
    def download_bytes(self) -> int:
        return sum(self.downloads.values())

    def minutes(self, cores: int) -> int:
        return math.ceil(self.two_core_minutes * (_SERIAL_SHARE + (1 - _SERIAL_SHARE) * 2 / cores))

    def described(self, cores: int) -> dict[str, str]:
        """By the verb that each phrase follows."""
        phrases = {}
        if self.downloads:
            items = [f"{what} ({rough_size(count)})" if count else what for what, count in self.downloads.items()]
            is_summed = len(items) > 1 and self.download_bytes
            phrases["download"] = ", ".join(items) + (
                f"; {rough_size(self.download_bytes)} in all" if is_summed else ""
            )
        if self.compiles:
            time = f"roughly {self.minutes(cores)} min on {cores} core{'s' if cores > 1 else ''}"
            disk = f", with {rough_size(self.disk)} of disk" if self.disk else ""
            phrases["compile"] = f"{', '.join(self.compiles)}; {time}{disk}"
        return phrases

    def to_json(self, cores: int) -> dict[str, Any]:
        return {
            "downloads": [{"what": what, "bytes": count or None} for what, count in self.downloads.items()],
            "download_bytes": self.download_bytes,
            "compiles": list(self.compiles),
            "minutes": self.minutes(cores),
            "cores": cores,
            "disk_bytes": self.disk,
            "memory_bytes": self.memory,
        }
