"""What a runtime's folder provides: its pure rules, and three functions that look at the outside."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from variantkit.model.runtime_policy import Runtime
from variantkit.runtimes.device_code import DeviceCode, Sections
from variantkit.runtimes.rules import RuntimeRules
from variantkit.runtimes.toolkit import Toolkit

Findings = dict[str, Any] | None
"""A runtime's entry in a host profile; None if it is absent."""


@dataclass(frozen=True)
class Machine:
    """A live or captured machine, as detection sees it."""

    root: Path
    env: Mapping[str, str]
    ask_probe: Callable[[], Findings]
    """Runs the runtime's native probe. On a captured machine it finds nothing."""


@dataclass(frozen=True)
class RuntimeSupport:
    rules: type[RuntimeRules]
    detect: Callable[[Machine, Runtime], Findings]
    read_code: Callable[[Sections], DeviceCode]
    find_toolkit: Callable[[Path | None, Runtime], Toolkit]
    """In a toolchain's directory, or else on this machine. Raises ToolkitAbsentError."""
    folders: tuple[str, ...] = ()
    """Those of an install, other than lib/, in which its vendor's libraries look for data."""
