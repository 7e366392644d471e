"""Reads PE files: Windows' programs and DLLs."""

import mmap
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO

from variantkit.binaries import pe_code
from variantkit.binaries.binary import Binary
from variantkit.binaries.pe_image import Export, Image
from variantkit.binaries.sections import CodeReaders, Region

_DOS_MAGIC, _MAGIC = b"MZ", b"PE\0\0"
_DOS_HEADER_BYTES = 64
_X86_64 = 0x8664
_MACHINES = {_X86_64: "x86_64", 0x014C: "i386", 0xAA64: "aarch64", 0x01C4: "arm"}
_SECTION_NAME_BYTES = 8
_SECTION_NAMES = {".rodata": ".rdata"}


def is_pe(file: BinaryIO, path: str) -> bool:
    file.seek(0)
    header = file.read(_DOS_HEADER_BYTES)
    if not header.startswith(_DOS_MAGIC):
        return False
    if path.lower().endswith(".dll"):
        return True  # even if it is cut short
    # The DOS header ends with the place of the PE signature.
    file.seek(int.from_bytes(header[-4:], "little"))
    return file.read(len(_MAGIC)) == _MAGIC


def _file_name(library: str) -> str:
    """As Windows reads it: in any case, and with `.dll` unless it has a suffix."""
    return library.lower() if "." in library else f"{library.lower()}.dll"


def _read_links(binary: Binary, image: Image, exports: list[Export]) -> None:
    for library, symbols in image.imports().items():
        binary.imports_by_library.setdefault(_file_name(library), set()).update(symbols)
        binary.imports |= symbols
    binary.exports = {each.name for each in exports if each.name} | {f"#{each.ordinal}" for each in exports}
    for export in exports:
        if export.forward:
            library, _, symbol = export.forward.rpartition(".")
            names = filter(None, (export.name, f"#{export.ordinal}"))
            binary.forwards |= dict.fromkeys(names, (_file_name(library), symbol))
    binary.needed = list(dict.fromkeys([*binary.imports_by_library, *(name for name, _ in binary.forwards.values())]))
    binary.delay_loaded = list(map(_file_name, image.delay_loaded()))


def _read_image(file: BinaryIO, image: Image, path: str, readers: CodeReaders, *, disassemble: bool) -> Binary:
    binary = Binary(path, f"windows/{_MACHINES.get(image.machine, 'other')}", is_program=not image.is_library)
    if image.machine != _X86_64 or not image.is_64_bit:
        return binary
    binary.soname = binary.name.lower() if image.is_library else None
    binary.linker_version = "{}.{}".format(*image.linker)
    binary.file_version = image.file_version()
    exports = list(image.exports())
    _read_links(binary, image, exports)

    def named(pattern: str) -> list[Region]:
        short = _SECTION_NAMES.get(pattern, pattern)[:_SECTION_NAME_BYTES]
        sections = (each for each in image.sections if fnmatchcase(each.name, short))
        return [Region(file, each.offset, each.size, each.address) for each in sections]

    if disassemble:
        binary.cpu = pe_code.scan(file, image, ((each.address, each.name or f"#{each.ordinal}") for each in exports))
        binary.read_device_code(named, readers)
    return binary


def read(file: BinaryIO, path: str, readers: CodeReaders, *, disassemble: bool = True) -> list[Binary]:
    """Nothing for a .NET assembly, which has no code for a CPU."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        image = Image(content)
        return [] if image.is_only_bytecode() else [_read_image(file, image, path, readers, disassemble=disassemble)]


def rename_imported(copy: Path, libraries: Mapping[str, str]) -> None:
    """Changes which DLLs the file imports from. `libraries` has the new name for each old one."""
    with copy.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        for old, new in libraries.items():
            Image(content).rename_imported(old, new)
