"""Whether binaries will load: their libraries, symbols and search paths."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from variantkit.audit.binary import Binary
from variantkit.audit.tree import Tree, read_binaries
from variantkit.libraries import find_library
from variantkit.model.variants import AuditPolicy, matches_any
from variantkit.regions import CorruptError

_PYTHON_SYMBOLS = ("Py", "_Py")  # an extension module gets these from the interpreter


class Linker:
    """Finds libraries in a tree, and then in some directories."""

    def __init__(self, tree: Tree, directories: Sequence[Path], policy: AuditPolicy) -> None:
        self._tree = tree
        self._directories = directories
        self._policy = policy
        self._outside: dict[str, Binary | None] = {}

    def _find(self, name: str, wanted_by: Binary) -> Binary | None:
        if found := self._tree.libraries.get(name.rpartition("/")[2]):
            return found
        if name not in self._outside:
            self._outside[name] = None
            location = None if self._policy.comes_from_host(name) else find_library(name, self._directories)
            with suppress(CorruptError, OSError):
                slices = read_binaries(location, name, disassemble=False) if location else []
                self._outside[name] = next((each for each in slices if each.platform == wanted_by.platform), None)
        return self._outside[name]

    def missing_libraries(self, binary: Binary) -> list[str]:
        return [
            name for name in binary.needed if not self._policy.comes_from_host(name) and not self._find(name, binary)
        ]

    def undefined_symbols(self, binary: Binary) -> list[str]:
        # Only glibc's symbol versions tell system symbols from the rest without the system at hand.
        if binary.libc == "musl" or not binary.platform.startswith("linux/") or (binary.libc and not binary.versions):
            return []
        if matches_any(binary.name, self._policy.underlinked):
            return []
        linked = {id(binary): binary}
        pending = [binary]
        while pending:
            current = pending.pop()
            if self.missing_libraries(current):
                return []
            for library in filter(None, (self._find(name, current) for name in current.needed)):
                if id(library) not in linked:
                    linked[id(library)] = library
                    pending.append(library)
        drivers = self._policy.drivers
        provided = [drivers[name].symbols for each in linked.values() for name in each.needed if name in drivers]
        undefined = binary.imports.difference(*(each.exports for each in (*linked.values(), *self._tree.binaries)))
        return sorted(name for name in undefined if not name.startswith((*provided, *_PYTHON_SYMBOLS)))

    def faults(self, binary: Binary, from_host: tuple[str, ...] = ()) -> Iterator[str]:
        """`from_host` has patterns for more libraries that every host is said to have."""
        if missing := [name for name in self.missing_libraries(binary) if not matches_any(name, from_host)]:
            yield f"{binary.path} links {', '.join(missing)}, which it does not come with"
        if undefined := self.undefined_symbols(binary):
            yield f"{binary.path} has {len(undefined)} undefined symbols, such as {', '.join(undefined[:3])}"


def search_path_faults(binary: Binary) -> Iterator[str]:
    for path in binary.search_paths:
        if path.startswith("/"):
            yield f"{binary.path} has the absolute RPATH {path}"
        elif not path.startswith(("$ORIGIN", "${ORIGIN}", "@")):
            yield f"{binary.path} has an RPATH entry ('{path}') that searches the working directory"
