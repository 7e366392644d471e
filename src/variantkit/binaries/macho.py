"""Reads Mach-O files, thin or universal."""

import struct
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from macholib import mach_o
from macholib.MachO import MachO

from variantkit.binaries import aarch64, x86
from variantkit.binaries.binary import Binary, Functions, Symbol
from variantkit.binaries.sections import CodeReaders, Region
from variantkit.errors import CorruptError

THIN_MAGIC = b"\xcf\xfa\xed\xfe"
UNIVERSAL_MAGIC = b"\xca\xfe\xba\xbe"
_MACHINES = {0x01000007: ("darwin/x86_64", x86.scan), 0x0100000C: ("darwin/aarch64", aarch64.scan)}
_SYMBOL = struct.Struct("<IBBHQ")
_EXTERNAL, _KIND, _IN_SECTION, _DEBUG = 0x01, 0x0E, 0x0E, 0xE0
_PURE_INSTRUCTIONS = 0x80000000


def _text(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode(errors="replace")


def _symbols(image: Region, table: Any) -> Iterator[tuple[str, int, int]]:  # noqa: ANN401 - macholib is untyped
    names = image.read(table.stroff, table.strsize)
    for name, kind, _, _, address in _SYMBOL.iter_unpack(image.read(table.symoff, table.nsyms * _SYMBOL.size)):
        if not kind & _DEBUG:
            yield names[name : names.index(b"\0", name)].decode(errors="replace").removeprefix("_"), kind, address


def _functions(symbols: list[tuple[str, int, int]]) -> Iterator[Symbol]:
    return ((address, 0, name) for name, kind, address in symbols if kind & _KIND == _IN_SECTION)


def _read_header(binary: Binary, kind: int, command: Any, data: bytes) -> None:  # noqa: ANN401
    if kind == mach_o.LC_LOAD_DYLIB:
        binary.needed.append(_text(data).removeprefix("@rpath/").removeprefix("@loader_path/"))
    elif kind == mach_o.LC_ID_DYLIB:
        binary.soname = _text(data).rpartition("/")[2]
    elif kind == mach_o.LC_RPATH:
        binary.search_paths.append(_text(data))
    elif kind in (mach_o.LC_BUILD_VERSION, mach_o.LC_VERSION_MIN_MACOSX):
        packed = int(command.minos if kind == mach_o.LC_BUILD_VERSION else command.version)
        binary.macos = f"{packed >> 16}.{packed >> 8 & 0xFF}"


def _read_slice(file: BinaryIO, path: str, header: Any, readers: CodeReaders, *, disassemble: bool) -> Binary:  # noqa: ANN401
    if header.header.cputype not in _MACHINES:
        return Binary(path, "darwin/other")
    platform, scan = _MACHINES[header.header.cputype]
    binary = Binary(path, platform, is_program=header.header.filetype == mach_o.MH_EXECUTE)
    sections, symbols = [], []
    for load, command, data in header.commands:
        _read_header(binary, load.cmd, command, data)
        if load.cmd == mach_o.LC_SYMTAB:
            symbols = list(_symbols(Region(file, header.offset, header.size), command))
        elif load.cmd == mach_o.LC_SEGMENT_64:
            if command.fileoff + command.filesize > header.size:
                raise CorruptError("the file is cut short")
            sections += data

    def region(section: Any) -> Region:  # noqa: ANN401
        return Region(file, header.offset + section.offset, int(section.size), int(section.addr))

    binary.exports = {name for name, kind, _ in symbols if kind & _EXTERNAL and kind & _KIND}
    binary.imports = {name for name, kind, _ in symbols if kind & _EXTERNAL and not kind & _KIND}
    if not disassemble:
        return binary
    binary.read_device_code(
        lambda pattern: [region(each) for each in sections if fnmatchcase(_text(each.sectname), pattern)], readers
    )
    code = [region(section) for section in sections if section.flags & _PURE_INSTRUCTIONS]
    binary.cpu = scan(code, Functions(partial(_functions, symbols)))
    binary.cpu.may_dispatch |= "sysctlbyname" in binary.imports
    return binary


def read(file: BinaryIO, location: Path, path: str, readers: CodeReaders, *, disassemble: bool = True) -> list[Binary]:
    headers = MachO(str(location), allow_unknown_load_commands=True).headers
    return [_read_slice(file, path, header, readers, disassemble=disassemble) for header in headers]
