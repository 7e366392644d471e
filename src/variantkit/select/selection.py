"""The selector's answer."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from variantkit.errors import NothingFitsError
from variantkit.model.host import Device
from variantkit.model.release.part import ModuleLaunch, Part
from variantkit.model.verdict import Cause, Refusal

DEVICE_KINDS = ("discrete", "integrated", "software")
"""Best first."""
_REASONS_SHOWN = 3


class UnfitError(NothingFitsError):
    """The selector's refusal of a whole request."""

    def __init__(self, subject: str, refusal: Refusal, hint: str) -> None:
        super().__init__(f"{subject}: {refusal.reason}.", hint)
        self.refusal = refusal


@dataclass(frozen=True)
class Rejection:
    part: str
    cause: Cause
    reason: str
    runtime: str | None = field(default=None, compare=False, repr=False)

    def to_json(self) -> dict[str, str]:
        return {"part": self.part, "cause": self.cause.name.lower(), "reason": self.reason}


class Preference(NamedTuple):
    """Sorts GPU options, best first. Each field matters only where those above it tie."""

    is_not_tuned_choice: bool
    device_kind: int
    runtime_rank: int
    minus_device_count: int
    indirect_devices: int
    code_count: int
    distance: int
    minus_toolkit_version: list[int]
    name: str


@dataclass(frozen=True)
class GpuOption:
    part: Part
    devices: tuple[Device, ...]
    env: dict[str, str]
    warnings: tuple[str, ...]
    order: Preference = field(repr=False)
    launch: ModuleLaunch = field(repr=False)
    lasting_names: tuple[str, ...] = field(default=(), repr=False)

    @property
    def is_integrated(self) -> bool:
        return DEVICE_KINDS[self.order.device_kind] == "integrated"


@dataclass(frozen=True)
class Selection:
    """The parts that suit one host, and why the others were not chosen."""

    core: Part
    """The part with the engine's programs and libraries."""
    cpus: tuple[Part, ...]
    """The CPU levels that run on the host, best first."""
    gpus: tuple[GpuOption, ...]
    """The GPU parts that serve its devices, best first. There is at most one for each generation of a toolkit."""
    rejected: tuple[Rejection, ...]
    """The parts that were not chosen, each with its `part` name and the `reason`."""
    warnings: tuple[str, ...]
    """What the user may want to act on, such as a GPU that no part serves."""

    @property
    def baseline(self) -> Part:
        """The level that asks least of a CPU. It is not the last of `cpus` when it was asked for by name."""
        return least_level(reversed(self.cpus))

    def to_json(self) -> dict[str, Any]:
        gpu = self.gpus[0] if self.gpus else None
        return {
            "cpu": self.cpus[0].name,
            "gpu": gpu.part.runtime if gpu else "none",
            "gpu_parts": [gpu.part.name] if gpu else [],
            "devices": [device.name for device in gpu.devices] if gpu else [],
            "env": gpu.env if gpu else {},
            "warnings": [*self.warnings, *(gpu.warnings if gpu else ())],
            "rejected": [rejection.to_json() for rejection in self.rejected],
        }


def least_level(levels: Iterable[Part]) -> Part:
    """The CPU level that needs the fewest features. Of several such levels, the first."""
    return min(levels, key=lambda level: len(level.requires.cpu_flags))


def closest_reasons(rejections: Iterable[Rejection]) -> Refusal:
    """The reasons of the parts that came closest to being used."""
    listed = list(rejections)
    closest = max(rejection.cause for rejection in listed)
    reasons = list(dict.fromkeys(rejection.reason for rejection in listed if rejection.cause == closest))
    more = f" (and {len(reasons) - _REASONS_SHOWN} more parts)" if len(reasons) > _REASONS_SHOWN else ""
    return Refusal(closest, "; ".join(reasons[:_REASONS_SHOWN]) + more)
