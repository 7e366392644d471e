"""Reads every binary of a file, a directory or a wheel."""

import os
import re
import struct
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError

from variantkit.archive import extract
from variantkit.audit import elf, macho
from variantkit.audit.binary import Binary, CorruptError
from variantkit.errors import InputError
from variantkit.events import SILENT, Reporter
from variantkit.unzip import zip_entries

ROCBLAS_INDEX = re.compile(r"TensileLibrary_(?:lazy_)?(gfx[0-9a-f]+)\.dat")
_MAX_UNIVERSAL_SLICES = 20  # Java classes share the magic, with a larger number here
# What the parsing libraries raise on bytes that make no sense.
_PARSE_FAULTS = (
    CorruptError, ELFError, ConstructError, struct.error, ValueError, LookupError, ArithmeticError,
    AssertionError, AttributeError, TypeError, OSError, MemoryError, RecursionError,
)  # fmt: skip


def read_binaries(location: Path, path: str, *, disassemble: bool = True) -> list[Binary]:
    """Nothing if the file is not a host binary; several if it is a universal one."""
    with location.open("rb") as file:
        start = file.read(8)
        is_universal = start[:4] == macho.UNIVERSAL_MAGIC and int.from_bytes(start[4:]) < _MAX_UNIVERSAL_SLICES
        try:
            if start.startswith(elf.MAGIC):
                return elf.read(file, path, disassemble=disassemble)
            if start.startswith(macho.THIN_MAGIC) or is_universal:
                return macho.read(file, location, path)
        except _PARSE_FAULTS as error:
            raise CorruptError(str(error) or type(error).__name__) from None
    return []


@dataclass
class Tree:
    binaries: list[Binary] = field(default_factory=list)
    libraries: dict[str, Binary] = field(default_factory=dict)
    """By every name under which the tree offers them."""
    rocblas: set[str] = field(default_factory=set)
    has_metallib: bool = False
    unreadable: dict[str, str] = field(default_factory=dict)

    def add(self, binary: Binary, names: Iterable[str] = ()) -> None:
        self.binaries.append(binary)
        for name in filter(None, (binary.name, binary.soname, *names)):
            self.libraries.setdefault(name, binary)

    def only(self, platform: str) -> "Tree":
        """Without the other slices of universal binaries, and other platforms' files."""
        narrowed = Tree(rocblas=self.rocblas, has_metallib=self.has_metallib, unreadable=self.unreadable)
        for binary in (binary for binary in self.binaries if binary.platform == platform):
            narrowed.add(binary, (name for name, known in self.libraries.items() if known.path == binary.path))
        return narrowed

    def closure(self, binary: Binary) -> list[Binary]:
        """A binary and all that it links, as far as the tree holds them."""
        found = [binary]
        for current in found:
            linked = (self.libraries.get(name.rpartition("/")[2]) for name in current.needed)
            found += [each for each in linked if each and not any(each is known for known in found)]
        return found


def files_under(root: Path) -> Iterator[tuple[Path, str]]:
    for directory, folders, names in os.walk(root):
        folders.sort()
        for name in sorted(names):
            if (location := Path(directory, name)).is_file():
                yield location, location.relative_to(root).as_posix()


def read_files(files: Iterable[tuple[Path, str]], reporter: Reporter = SILENT) -> Tree:
    """`files` pairs where each file is with the path to report it under."""
    tree = Tree()
    same_file: dict[Path, list[str]] = {}
    for location, path in sorted(files, key=lambda pair: pair[0].is_symlink()):
        same_file.setdefault(location.resolve(), []).append(path)
    with reporter.task("Reading binaries") as progress:
        for done, (location, paths) in enumerate(same_file.items()):
            progress(done, len(same_file))
            names = [path.rpartition("/")[2] for path in paths]
            if (index := ROCBLAS_INDEX.fullmatch(names[0])) and "hipblaslt/" not in paths[0]:
                tree.rocblas.add(index[1])
            tree.has_metallib |= names[0].endswith(".metallib")
            try:
                for binary in read_binaries(location, paths[0]):
                    tree.add(binary, names)
            except (CorruptError, OSError) as error:
                tree.unreadable[paths[0]] = str(error)
    return tree


def read_tree(path: Path, reporter: Reporter = SILENT, only: Iterable[Path] | None = None) -> Tree:
    if path.is_dir():
        tree = read_files(files_under(path) if only is None else ((file, file.name) for file in only), reporter)
    elif not path.is_file():
        raise InputError(f"{path} is not a file or directory.", "Check the path.")
    elif path.suffix in (".whl", ".zip") or (not _is_binary(path) and zipfile.is_zipfile(path)):
        with tempfile.TemporaryDirectory(prefix="variantkit-") as unpacked:
            extract(zip_entries(path), Path(unpacked), links=True)
            tree = read_files(files_under(Path(unpacked)), reporter)
    else:
        tree = read_files([(path, path.name)], reporter)
    if not tree.binaries:
        for name, reason in tree.unreadable.items():
            raise InputError(f"{name} is damaged or unreadable: {reason}.", "Download or build it again.")
        raise InputError(f"{path} holds no ELF or Mach-O binary.", "Give a program, a library, a directory or a wheel.")
    return tree


def _is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (elf.MAGIC, macho.THIN_MAGIC, macho.UNIVERSAL_MAGIC)
