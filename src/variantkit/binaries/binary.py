"""What one binary says about itself, whatever its format."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from variantkit.binaries.library_names import REGISTRY, stem
from variantkit.binaries.sections import CodeReaders, DeviceCode, Region, Sections
from variantkit.model.target import TargetSystem, target_system

Symbol = tuple[int, int, str]
"""Address, size (0 if unknown) and name."""

_UNNAMED_STRETCH = 1 << 16


class Functions:
    def __init__(self, read_symbols: Callable[[], Iterable[Symbol]]) -> None:
        self._read_symbols = read_symbols

    @cached_property
    def _symbols(self) -> list[Symbol]:
        return sorted(self._read_symbols())

    def around(self, address: int) -> tuple[str, int]:
        """A name for the code at `address`, and the address where that name stops applying."""
        place = bisect_right(self._symbols, address, key=lambda symbol: symbol[0])
        following = self._symbols[place][0] if place < len(self._symbols) else address + _UNNAMED_STRETCH
        if place:
            start, size, name = self._symbols[place - 1]
            if size == 0 or address < start + size:
                return name, start + size if size else following
        return f"the code at {address:#x}", min(following, address + _UNNAMED_STRETCH)


UNNAMED = "?"
"""In place of a flag, where the decoder cannot say all that an instruction needs."""


@dataclass(frozen=True)
class CpuUse:
    """The first instruction of a function that needs a feature."""

    flag: str
    function: str
    instruction: str
    address: int = 0


@dataclass
class CpuScan:
    uses: list[CpuUse] = field(default_factory=list)
    may_dispatch: bool = False
    """It asks the CPU what it has, or holds bytes that are not instructions."""
    unnamed: list[CpuUse] = field(default_factory=list)
    """Code that may need more than `uses` says."""
    by_full_decoder: bool = True
    cpuid: list[int] = field(default_factory=list)
    """The addresses at which x86 code asks the CPU."""
    undecoded: list[int] = field(default_factory=list)
    """The addresses of bytes that are not x86 instructions."""


@dataclass(eq=False)
class Binary:
    """Binaries are compared by identity, so that they can be kept in sets."""

    path: str
    platform: str
    is_program: bool = False
    soname: str | None = None
    """The name that it answers to. For a DLL that is its file's name, in lower case like all names of DLLs here."""
    needed: list[str] = field(default_factory=list)
    delay_loaded: list[str] = field(default_factory=list)
    """The DLLs that it loads only when it first calls them."""
    search_paths: list[str] = field(default_factory=list)
    shares_search_paths: bool = True
    """Whether they also serve the libraries that it loads, as an RPATH does and a RUNPATH does not."""
    libc: str | None = None
    versions: dict[str, list[str]] = field(default_factory=dict)
    """Symbol versions, by the library that must provide them."""
    defined_versions: set[str] = field(default_factory=set)
    macos: str | None = None
    linker_version: str | None = None
    file_version: str | None = None
    imports: set[str] = field(default_factory=set)
    """The symbols that it needs in order to start, except the versioned ones."""
    versioned_imports: set[str] = field(default_factory=set)
    imports_by_library: dict[str, set[str]] = field(default_factory=dict)
    """Only where each import names its library, as in PE."""
    exports: set[str] = field(default_factory=set)
    forwards: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The exports that another library holds, each with that library and the name there."""
    cpu: CpuScan = field(default_factory=CpuScan)
    code: dict[str, DeviceCode] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def program_name(self) -> str:
        """Without a suffix such as `.exe`."""
        suffix = self.system.program_file("")
        return self.name[: len(self.name) - len(suffix)] if self.name.lower().endswith(suffix) else self.name

    @property
    def system(self) -> TargetSystem:
        return target_system(self.platform)

    def from_origin(self, entry: str) -> str | None:
        """An entry of its search path, relative to its own directory. None if the entry does not start there."""
        first, _, rest = entry.partition("/")
        return f"./{rest}" if first in self.system.origin_tokens else None

    @cached_property
    def holds_ggml(self) -> bool:
        return stem(self.name).startswith(REGISTRY) or any(name.startswith("ggml_") for name in self.exports)

    @property
    def is_ggml(self) -> bool:
        """It holds ggml, or calls it."""
        return self.holds_ggml or any(name.startswith("ggml_") for name in self.imports)

    def read_device_code(self, sections_named: Callable[[str], list[Region]], readers: CodeReaders) -> None:
        sections = Sections(self.name, self.needed, sections_named)
        found = {runtime: read(sections) for runtime, read in readers.items()}
        self.code = {runtime: code for runtime, code in found.items() if code.units}
