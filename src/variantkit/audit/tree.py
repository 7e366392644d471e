"""Reads every binary of a file or a directory."""

import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError

from variantkit.audit.loading import Places, load_order
from variantkit.binaries import elf, macho, pe
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import stem
from variantkit.errors import CorruptError, InputError
from variantkit.reporter import SILENT, Reporter
from variantkit.runtimes import RUNTIMES, support_for
from variantkit.runtimes.rules import RuntimeRules

_MAX_UNIVERSAL_SLICES = 20  # Java classes share the magic, with a larger number here
# What the parsing libraries raise on bytes that make no sense.
_PARSE_FAULTS = (
    CorruptError, ELFError, ConstructError, struct.error, ValueError, LookupError, ArithmeticError,
    AssertionError, AttributeError, TypeError, OSError, MemoryError, RecursionError,
)  # fmt: skip


class NoBinariesError(InputError):
    """There is nothing to audit. Damaged files raise a plain InputError instead."""


def read_binaries(location: Path, path: str, *, disassemble: bool = True) -> list[Binary]:
    """Returns no binary if the file is not one for a CPU, and several if it is a universal binary."""
    readers = {runtime: support_for(runtime).read_code for runtime in RUNTIMES}
    with location.open("rb") as file:
        start = file.read(8)
        is_universal = start[:4] == macho.UNIVERSAL_MAGIC and int.from_bytes(start[4:]) < _MAX_UNIVERSAL_SLICES
        try:
            if start.startswith(elf.MAGIC):
                return elf.read(file, path, readers, disassemble=disassemble)
            if start.startswith(macho.THIN_MAGIC) or is_universal:
                return macho.read(file, location, path, readers, disassemble=disassemble)
            if pe.is_pe(file, path):
                return pe.read(file, path, readers, disassemble=disassemble)
        except _PARSE_FAULTS as error:
            raise CorruptError(str(error) or type(error).__name__) from None
    return []


@dataclass
class Tree:
    binaries: list[Binary] = field(default_factory=list)
    libraries: dict[str, Binary] = field(default_factory=dict)
    """By every name under which the tree offers them."""
    paths: list[str] = field(default_factory=list)
    """The path of every file. A runtime may keep code or data beside the binaries."""
    unreadable: dict[str, str] = field(default_factory=dict)
    _places: Places = field(default_factory=Places, init=False)
    _data_targets: dict[str, set[str]] = field(default_factory=dict, init=False)

    def add(self, binary: Binary, paths: Iterable[str] = ()) -> None:
        """`paths` are those of the links to it."""
        self.binaries.append(binary)
        self.add_links(binary, paths)

    def add_links(self, binary: Binary, paths: Iterable[str]) -> None:
        for name in self._places.add(binary, paths):
            self.libraries.setdefault(name, binary)

    def paths_of(self, binary: Binary) -> list[str]:
        """The binary's own path, and then the paths of the links to it."""
        return self._places.paths_of(binary)

    def only(self, platform: str, libc: str | None = None) -> "Tree":
        """Without the other slices of universal binaries, and the files for other platforms and C libraries."""
        narrowed = Tree(paths=self.paths, unreadable=self.unreadable)
        own = [binary for binary in self.binaries if binary.platform == platform]
        for binary in (binary for binary in own if libc is None or binary.libc in (libc, None)):
            narrowed.add(binary, self.paths_of(binary))
        return narrowed

    def data_targets(self, rules: RuntimeRules) -> set[str]:
        if rules.name not in self._data_targets:
            self._data_targets[rules.name] = set(filter(None, map(rules.data_target, self.paths)))
        return self._data_targets[rules.name]

    def has_code(self, binary: Binary, rules: RuntimeRules) -> bool:
        """Whether the runtime's device code is in the binary, or in a file beside the runtime's module."""
        is_beside = rules.data_is_code and rules.policy.module in stem(binary.name) and bool(self.data_targets(rules))
        return is_beside or rules.name in binary.code

    def loads(self, binary: Binary) -> dict[str, Binary | None]:
        """Each library that loading it asks for, directly or not, with the file that answers, if the tree has one."""
        return load_order(binary, self.find)

    def find(self, name: str, loaders: Sequence[Binary]) -> Binary | None:
        """`loaders` is the binary that asks for the library, then those that loaded that one."""
        return self._places.find(name, loaders) if name.rpartition("/")[2] in self.libraries else None

    def closure(self, binary: Binary) -> list[Binary]:
        """A binary and all that it links, as far as the tree holds them."""
        return list(dict.fromkeys([binary, *filter(None, self.loads(binary).values())]))


def files_under(root: Path) -> Iterator[tuple[Path, str]]:
    for directory, folders, names in os.walk(root):
        folders.sort()
        for name in sorted(names):
            if (location := Path(directory, name)).is_file():
                yield location, location.relative_to(root).as_posix()


def read_files(files: Iterable[tuple[Path, str]], reporter: Reporter = SILENT, *, disassemble: bool = True) -> Tree:
    """`files` pairs where each file is with the path to report it under."""
    tree = Tree()
    same_file: dict[Path, list[str]] = {}
    for location, path in sorted(files, key=lambda pair: pair[0].is_symlink()):
        same_file.setdefault(location.resolve(), []).append(path)
    with reporter.task("Reading binaries") as progress:
        for done, (location, paths) in enumerate(same_file.items()):
            progress(done, len(same_file))
            tree.paths += paths
            try:
                for binary in read_binaries(location, paths[0], disassemble=disassemble):
                    tree.add(binary, paths)
            except (CorruptError, OSError) as error:
                tree.unreadable[paths[0]] = str(error)
    return tree


def read_tree(path: Path, reporter: Reporter = SILENT, only: Iterable[Path] | None = None) -> Tree:
    if path.is_dir():
        tree = read_files(files_under(path) if only is None else ((file, file.name) for file in only), reporter)
    elif not path.is_file():
        raise InputError(f"{path} is not a file or directory.", "Check the path.")
    else:
        tree = read_files([(path, path.name)], reporter)
    if not tree.binaries:
        for name, reason in tree.unreadable.items():
            raise InputError(f"{name} is damaged or unreadable: {reason}.", "Download or build it again.")
        raise NoBinariesError(
            f"{path} holds no ELF, Mach-O or PE binary.",
            "Give a program, a library, an image, or a package by its own path.",
        )
    return tree
