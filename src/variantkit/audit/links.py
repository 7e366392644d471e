"""Whether binaries will load: their libraries, symbols and search paths."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from variantkit.audit.binary import Binary, CorruptError
from variantkit.audit.tree import Tree, read_binaries
from variantkit.model.variants import AuditPolicy

_PYTHON_SYMBOLS = ("Py", "_Py")  # an extension module gets these from the interpreter


def system_directories() -> list[Path]:
    triple = f"{platform.machine()}-linux-gnu"
    listed = [
        line.strip()
        for file in sorted(Path("/etc/ld.so.conf.d").glob("*.conf"))
        for line in file.read_text(errors="replace").splitlines()
        if line.startswith("/")
    ]
    return [Path(name) for name in (*listed, f"/usr/lib/{triple}", "/usr/lib64", "/lib64", "/usr/lib", "/lib")]


def find_library(name: str, directories: Sequence[Path]) -> Path | None:
    return next((directory / name for directory in directories if (directory / name).is_file()), None)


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

    def faults(self, binary: Binary) -> Iterator[str]:
        if missing := self.missing_libraries(binary):
            yield f"{binary.path} links {', '.join(missing)}, which it does not come with"
        if undefined := self.undefined_symbols(binary):
            yield f"{binary.path} has {len(undefined)} undefined symbols, such as {', '.join(undefined[:3])}"


def search_path_faults(binary: Binary) -> Iterator[str]:
    for path in binary.search_paths:
        if path.startswith("/"):
            yield f"{binary.path} has the absolute RPATH {path}"
        elif not path.startswith(("$ORIGIN", "${ORIGIN}", "@")):
            yield f"{binary.path} has an RPATH entry ('{path}') that searches the working directory"
