"""Whether binaries will load: their libraries, symbols and search paths."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path

from variantkit.audit.faults import Fault
from variantkit.audit.loading import load_order
from variantkit.audit.tree import Tree, read_binaries
from variantkit.binaries.binary import Binary
from variantkit.errors import CorruptError
from variantkit.model.base import some_of
from variantkit.model.policy.variants import AuditPolicy, matches_any
from variantkit.system.machine import find_library

_SYMBOLS_SHOWN = 3
_MAX_FORWARDS = 16


@cache
def _glibc_symbols() -> frozenset[str]:
    """From a list, so that the answer is the same on every machine."""
    _heading, _, names = files(__package__).joinpath("glibc_symbols.txt").read_text().partition("\n")
    return frozenset(names.split())


class Linker:
    """Finds libraries in a tree, and then in some directories."""

    def __init__(self, tree: Tree, directories: Sequence[Path], policy: AuditPolicy) -> None:
        self._tree = tree
        self._directories = directories
        self._policy = policy
        self._outside: dict[str, Binary | None] = {}
        self._runtimes = {name for each in tree.binaries for name in each.needed if name in policy.gcc_libraries}

    def _find(self, name: str, loaders: Sequence[Binary]) -> Binary | None:
        if found := self._tree.find(name, loaders):
            return found
        if name not in self._outside:
            self._outside[name] = None
            location = None if self._policy.comes_from_host(name) else find_library(name, self._directories)
            with suppress(CorruptError, OSError):
                slices = read_binaries(location, name, disassemble=False) if location else []
                self._outside[name] = next((each for each in slices if each.platform == loaders[0].platform), None)
        return self._outside[name]

    def missing_libraries(self, binary: Binary) -> list[str]:
        """An extension module may count on the interpreter that loads it."""
        given = () if binary.is_program else self._policy.interpreter_libraries
        asked = (name for name in binary.needed if not (self._policy.comes_from_host(name) or matches_any(name, given)))
        return [name for name in asked if not self._find(name, [binary])]

    def _exports(self, library: Binary, symbol: str) -> bool:
        """Follows forwarded exports, as far as their libraries can be found."""
        for _ in range(_MAX_FORWARDS):
            if symbol not in library.forwards:
                return symbol in library.exports
            name, symbol = library.forwards[symbol]
            if not (holder := self._find(name, [library])):
                return True
            library = holder
        return False

    def unexported(self, binary: Binary) -> dict[Binary, list[str]]:
        """What it imports from a named library that the library does not export."""
        # Windows uses its own DLLs, whatever copies a package has.
        names = (name for name in binary.imports_by_library if not matches_any(name, self._policy.system_libraries))
        asked = ((self._find(name, [binary]), binary.imports_by_library[name]) for name in names)
        lacking = {each: sorted(s for s in symbols if not self._exports(each, s)) for each, symbols in asked if each}
        return {library: symbols for library, symbols in lacking.items() if symbols}

    def undefined_symbols(self, binary: Binary) -> list[str]:
        return [*self._defined_nowhere(binary), *(name for names in self.unexported(binary).values() for name in names)]

    def _defined_nowhere(self, binary: Binary) -> list[str]:
        """The imports that no library defines. Empty if the file loads a library whose symbols are not known."""
        policy = self._policy
        is_judged = binary.libc != "musl" and binary.system.binary_format == "ELF"
        if not is_judged or matches_any(binary.name, policy.underlinked):
            return []
        loaded = load_order(binary, self._find)
        absent = {name for name, library in loaded.items() if library is None}
        if not all(policy.comes_from_host(name) or name in policy.library_symbols for name in absent):
            return []
        providers = list(filter(None, loaded.values()))
        patterns = [f"{policy.drivers[name].symbols}*" for name in absent if name in policy.drivers]
        if not binary.is_program:
            # A library may also count on whatever loads it.
            providers += self._tree.binaries
            absent |= self._runtimes
            patterns += policy.interpreter_symbols
        patterns += [pattern for name in absent for pattern in policy.library_symbols.get(name, ())]
        undefined = binary.imports - _glibc_symbols()
        for provider in providers:
            undefined = undefined - provider.exports
        return sorted(name for name in undefined if not matches_any(name, tuple(patterns)))

    def mismatches(self, binary: Binary) -> Iterator[Fault]:
        """The libraries that it finds and cannot use. The loader refuses these on every host."""
        for exporter, symbols in self.unexported(binary).items():
            text = f"{binary.path} imports {some_of(symbols)} from {exporter.path}, which has no such export"
            yield Fault(text, binary.path, f"exports of {exporter.path}")
        for name, asked in binary.versions.items():
            library = self._find(name, [binary])
            defined = library.defined_versions if library else None
            if library and defined and (lacking := [version for version in asked if version not in defined]):
                text = f"{binary.path} needs {', '.join(lacking)} of {name}, which {library.path} does not have"
                yield Fault(text, binary.path, f"versions of {name}")

    def _missing(self, binary: Binary, name: str) -> Fault:
        text = f"{binary.path} links {name}, which it does not come with"
        if runtime := self._policy.absent_runtime(name):
            text += f". That is {runtime.title}, which Windows does not have; {runtime.fix}"
        return Fault(text, binary.path, f"links {name}")

    def missing_runtimes(self, binary: Binary) -> Iterator[Fault]:
        """The missing libraries that a host cannot be expected to have."""
        return (
            self._missing(binary, name) for name in self.missing_libraries(binary) if self._policy.absent_runtime(name)
        )

    def faults(self, binary: Binary, from_host: tuple[str, ...] = ()) -> Iterator[Fault]:
        """`from_host` has patterns for more libraries that every host is said to have."""
        for name in self.missing_libraries(binary):
            if not matches_any(name, from_host):
                yield self._missing(binary, name)
        yield from self.mismatches(binary)
        if undefined := self._defined_nowhere(binary):
            shown = ", ".join(undefined[:_SYMBOLS_SHOWN])
            text = f"{binary.path} has {len(undefined)} undefined symbols, such as {shown}"
            yield Fault(text, binary.path, f"undefined {shown}")


def search_path_faults(binary: Binary) -> Iterator[Fault]:
    for path in binary.search_paths:
        if path.startswith("/"):
            yield Fault(f"{binary.path} has the absolute RPATH {path}", binary.path, "absolute RPATH")
        elif not path.startswith(binary.system.origin_tokens):
            text = f"{binary.path} has an RPATH entry ('{path}') that searches the working directory"
            yield Fault(text, binary.path, "relative RPATH")
