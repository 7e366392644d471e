"""What the selector concludes about one part on one host or device."""

from dataclasses import dataclass, field
from enum import IntEnum

from variantkit.model.host import Device


class Cause(IntEnum):
    """Why a part is not used. The higher the value, the closer it came."""

    NOT_REQUESTED = 0
    PLATFORM = 1
    NO_DEVICE = 2
    PROBE_FAILED = 3
    UNUSABLE_DEVICE = 4
    NO_CODE = 5
    DRIVER = 6
    CPU_FLAGS = 7
    LIBRARIES = 8
    TOOLCHAIN = 9
    SELF_TEST = 10
    OUTRANKED = 11
    TOO_SLOW = 12


@dataclass(frozen=True)
class Refusal:
    cause: Cause
    reason: str


@dataclass(frozen=True)
class Fit:
    device: Device
    indirect: bool = False
    """Whether the device runs code that is compiled at launch, or that was built for a similar device."""
    distance: int = 0
    """How much older than the device that code is."""
    runs_as: str | None = None
    """The similar device whose code it runs."""
    env: dict[str, str] = field(default_factory=dict)
    """What must be set for that."""
    warning: str | None = None
