"""What a runtime's `devices` module is given, and what its `detect` answers. Neither needs the policy's models."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

Findings = dict[str, Any] | None
"""A runtime's entry in a host profile; None if it is absent."""


class Machine(NamedTuple):
    """A live or captured machine, as detection sees it."""

    system: str
    root: Path
    env: Mapping[str, str]
    ask_probe: Callable[[], Findings]
    """Runs the runtime's native probe. On a captured machine it finds nothing."""


class DevicePolicy(NamedTuple):
    """The keys of a runtime's table in variants.toml that bear on detection."""

    visible: Sequence[str] = ()
    integrated: Sequence[str] = ()


Detector = Callable[[Machine, DevicePolicy], Findings]
