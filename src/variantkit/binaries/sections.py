"""The sections of a binary, read a piece at a time, and the GPU code that is found in them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

from variantkit.errors import CorruptError
from variantkit.system.files import CHUNK

MAX_TABLE_BYTES = 128 << 20


@dataclass(frozen=True)
class Region:
    """A range of an open file, read a piece at a time."""

    file: BinaryIO
    offset: int
    size: int
    address: int = 0

    def read(self, start: int, count: int) -> bytes:
        if start + count > self.size or count > MAX_TABLE_BYTES:
            raise CorruptError("a record reaches past its section")
        self.file.seek(self.offset + start)
        content = self.file.read(count)
        if len(content) < count:
            raise CorruptError("the file is cut short")
        return content

    def peek(self, start: int, count: int) -> bytes:
        return self.read(start, min(count, self.size - start))

    def chunks(self, overlap: int = 0) -> Iterator[tuple[int, bytes]]:
        for start in range(0, self.size, CHUNK):
            yield start, self.peek(start, CHUNK + overlap)

    def find(self, pattern: re.Pattern[bytes], start: int) -> int | None:
        """The next match of a pattern of up to 32 bytes."""
        step, overlap = 8192, 32
        for position in range(start, self.size, step):
            if found := pattern.search(self.peek(position, step + overlap)):
                return position + found.start()
        return None


_SPIRV_HEADER = re.compile(rb"\x03\x02\x23\x07\0[\0-\x0f]\x01\0")
_SPIRV_HEADER_BYTES = 8


@dataclass(frozen=True)
class Sections:
    """A binary, as a reader of device code sees it."""

    file_name: str
    needed: Sequence[str]
    named: Callable[[str], list[Region]]
    """The sections whose names match a glob pattern. The names are ELF's where PE has shorter ones."""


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


CodeReaders = Mapping[str, Callable[[Sections], DeviceCode]]
"""By runtime."""


def spirv_modules(regions: Iterable[Region]) -> DeviceCode:
    code = DeviceCode()
    for region in regions:
        for _, chunk in region.chunks(overlap=_SPIRV_HEADER_BYTES - 1):
            for _ in _SPIRV_HEADER.finditer(chunk):
                code.add({"spirv"})
    return code
