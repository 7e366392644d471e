"""Adds to a lone file the libraries that it loads from its own installation."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from variantkit.audit import needs
from variantkit.audit.loading import load_order, searched_paths
from variantkit.audit.tree import Tree, read_binaries
from variantkit.binaries.binary import Binary
from variantkit.errors import CorruptError
from variantkit.model.policy.variants import Variants, folded, matches_any
from variantkit.system.machine import SYSTEM

_MODULE_LOADER = "ggml_backend_load_all"
# How far below a vendor's library its data may lie.
_DATA_PLACES = ("*", "*/*", "*/*/*")


def _file_in(directory: Path, name: str) -> Path:
    """A DLL's name may be in another case than the one that it is asked for by."""
    with suppress(OSError, StopIteration):
        return next(file for file in directory.iterdir() if folded(file.name) == name)
    return directory / name


class _LibraryFinder:
    """It ignores the libraries of this machine's distribution, because they say nothing about another host."""

    def __init__(self, tree: Tree, file: Path, variants: Variants) -> None:
        self._tree, self._variants = tree, variants
        self._root = tree.binaries[0]
        self._home = file.resolve().parent
        self._system = {
            each.resolve() for each in SYSTEM.library_directories() if not each.is_relative_to("/usr/local")
        }
        self._read: dict[Path, Binary] = {file.resolve(): self._root}

    def _places(self, name: str, loaders: Sequence[Binary]) -> Iterator[Path]:
        prefix = self._home.parent
        for path in map(Path, searched_paths(name, loaders)):
            # An absolute path counts inside the file's own prefix, as in a build tree.
            if not path.is_absolute() or (prefix.name and Path(os.path.realpath(path)).is_relative_to(prefix)):
                yield self._home / path
        if not matches_any(name, self._variants.audit.system_libraries):
            # Where Windows looks, and where a launcher would point LD_LIBRARY_PATH.
            libraries = (prefix if self._home.name == "bin" else self._home) / "lib"
            asker = self._home / loaders[0].path
            yield from (_file_in(directory, Path(name).name) for directory in (asker.parent, self._home, libraries))

    def _add(self, location: Path) -> Binary | None:
        if not os.path.isfile(location) or location.parent.resolve() in self._system:  # noqa: PTH113 - it never raises
            return None
        path, real = os.path.relpath(location, self._home), location.resolve()
        if real in self._read:
            self._tree.add_links(self._read[real], [path])
            return self._read[real]
        # If the user gave just a vendor's library, what it links is not disassembled. That can be gigabytes.
        disassemble = not needs.is_vendor(self._root, self._variants)
        try:
            slices = read_binaries(location, path, disassemble=disassemble)
        except (CorruptError, OSError) as error:
            self._tree.unreadable[path] = str(error)
            return None
        binary = next((each for each in slices if each.platform == self._root.platform), None)
        if binary:
            self._read[real] = binary
            self._tree.add(binary)
        return binary

    def _find(self, name: str, loaders: Sequence[Binary]) -> Binary | None:
        if name in self._variants.audit.drivers:
            return None
        return next(filter(None, map(self._add, self._places(name, loaders))), None)

    def _modules(self) -> Iterator[Binary]:
        """The modules that ggml would load from the program's directory, if the program asks it to."""
        asks = (name.startswith(_MODULE_LOADER) for binary in self._tree.binaries for name in binary.imports)
        if self._root.is_program and any(asks):
            yield from filter(None, map(self._add, sorted(self._home.glob(self._root.system.module_file("ggml-*")))))

    def _data(self) -> Iterator[str]:
        users = [each for each in self._tree.binaries if each.code or needs.is_vendor(each, self._variants)]
        for directory in {(self._home / each.path).parent.resolve() for each in users} - self._system:
            with suppress(OSError):
                yield from (os.path.relpath(file, self._home) for each in _DATA_PLACES for file in directory.glob(each))

    def add_all(self) -> None:
        load_order(self._root, self._find)
        for module in list(self._modules()):
            load_order(module, self._find)
        if len(self._tree.binaries) > 1:
            self._tree.paths += self._data()


def add_own_libraries(tree: Tree, file: Path, variants: Variants) -> None:
    """`tree` holds the one binary that was read from `file`."""
    _LibraryFinder(tree, file, variants).add_all()
