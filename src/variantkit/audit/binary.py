"""What one binary says about itself, whatever its format."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from variantkit.files import CHUNK
from variantkit.model.base import newest

MAX_TABLE_BYTES = 128 << 20


class CorruptError(Exception):
    """The file contradicts its own format."""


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


@dataclass(frozen=True)
class CpuUse:
    """The first instruction of a function that needs a feature."""

    flag: str
    function: str
    instruction: str


@dataclass
class CpuScan:
    uses: list[CpuUse] = field(default_factory=list)
    may_dispatch: bool = False
    """It asks the CPU what it has, or holds bytes that are not instructions."""


@dataclass
class DeviceCode:
    """One runtime's code in a file: a unit for each source file, and how many units hold each target."""

    units: int = 0
    targets: Counter[str] = field(default_factory=Counter)
    toolkit: str | None = None

    def add(self, targets: set[str]) -> None:
        self.units += bool(targets)
        self.targets.update(targets)


@dataclass
class Binary:
    path: str
    platform: str
    is_program: bool = False
    soname: str | None = None
    needed: list[str] = field(default_factory=list)
    search_paths: list[str] = field(default_factory=list)
    libc: str | None = None
    versions: dict[str, list[str]] = field(default_factory=dict)
    """Symbol versions, by the library that must provide them."""
    macos: str | None = None
    imports: set[str] = field(default_factory=set)
    """Symbols that it cannot start without, less the versioned ones of system libraries."""
    exports: set[str] = field(default_factory=set)
    cpu: CpuScan = field(default_factory=CpuScan)
    code: dict[str, DeviceCode] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_ggml(self) -> bool:
        return self.name.startswith("libggml") or any(name.startswith("ggml_") for name in self.imports | self.exports)

    def newest_version(self, prefix: str, bundled: frozenset[str] = frozenset()) -> str | None:
        names = [name for library, names in self.versions.items() if library not in bundled for name in names]
        # Packed relocations arrived in glibc 2.36, under a name with no number.
        names = ["GLIBC_2.36" if name == "GLIBC_ABI_DT_RELR" else name for name in names]
        numbers = (name.removeprefix(f"{prefix}_") for name in names if name.startswith(f"{prefix}_"))
        return newest(number for number in numbers if number[:1].isdigit() and number.isascii())
