"""GPU code inside a host binary."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from variantkit.system.regions import Region

_SPIRV_HEADER = re.compile(rb"\x03\x02\x23\x07\0[\0-\x0f]\x01\0")
_SPIRV_HEADER_BYTES = 8


@dataclass(frozen=True)
class Sections:
    """An ELF or Mach-O file, as a reader of device code sees it."""

    file_name: str
    needed: Sequence[str]
    named: Callable[[str], list[Region]]
    """The sections whose names match a glob pattern."""


@dataclass
class DeviceCode:
    """One runtime's code in a file: a unit for each source file, and how many units hold each target."""

    units: int = 0
    targets: Counter[str] = field(default_factory=Counter)
    versions: set[str] = field(default_factory=set)
    """Of the language that it is in, where a driver must know that version."""

    def add(self, targets: set[str]) -> None:
        self.units += bool(targets)
        self.targets.update(targets)


def spirv_modules(regions: Iterable[Region]) -> DeviceCode:
    code = DeviceCode()
    for region in regions:
        for _, chunk in region.chunks(overlap=_SPIRV_HEADER_BYTES - 1):
            for _ in _SPIRV_HEADER.finditer(chunk):
                code.add({"spirv"})
    return code
