"""What a runtime's `support` module provides: its pure rules, and two functions that look at files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from variantkit.model.policy.runtimes import Runtime
from variantkit.runtimes.device_code import DeviceCode, Sections
from variantkit.runtimes.rules import RuntimeRules
from variantkit.runtimes.toolkit import Toolkit


@dataclass(frozen=True)
class RuntimeSupport:
    rules: type[RuntimeRules]
    read_code: Callable[[Sections], DeviceCode]
    find_toolkit: Callable[[Path | None, Runtime], Toolkit]
    """In a toolchain's directory, or else on this machine. Raises ToolkitAbsentError."""
    folders: tuple[str, ...] = ()
    """Those of an install, other than lib/, in which its vendor's libraries look for data."""
