"""Reads 64-bit ELF files."""

import os
import struct
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any, BinaryIO

from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_E_MACHINE

from variantkit.binaries import aarch64, x86
from variantkit.binaries.binary import Binary, Functions, Symbol
from variantkit.binaries.sections import CodeReaders, Region
from variantkit.errors import CorruptError

MAGIC = b"\x7fELF"
_MACHINES = {"EM_X86_64": ("linux/x86_64", x86.scan), "EM_AARCH64": ("linux/aarch64", aarch64.scan)}
_DEVICE_MACHINES = (190, 224)  # NVIDIA's and AMD's GPUs
_SYMBOL = struct.Struct("<IBxHQQ")
_FUNCTION, _INDIRECT_FUNCTION = 2, 10
_LOCAL, _WEAK = 0, 2
_WEAK_VERSION = 2
_MAX_RECORDS = 4096
_DISPATCH_IMPORTS = {"getauxval", "__getauxval", "__cpu_indicator_init", "__cpu_model"}


def _read_tags(binary: Binary, tags: Iterable[Any]) -> None:
    rpaths, runpaths = [], []
    for tag in tags:
        if tag.entry.d_tag == "DT_NEEDED":
            binary.needed.append(tag.needed)
        elif tag.entry.d_tag == "DT_SONAME":
            binary.soname = tag.soname
        elif tag.entry.d_tag == "DT_RPATH":
            rpaths += tag.rpath.split(":")
        elif tag.entry.d_tag == "DT_RUNPATH":
            runpaths += tag.runpath.split(":")
    # The loader ignores an RPATH beside a RUNPATH.
    binary.search_paths = runpaths or rpaths
    binary.shares_search_paths = not runpaths


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.elf = ELFFile(file)
        self.size = file.seek(0, os.SEEK_END)
        self.sections: list[Any] = list(islice(self.elf.iter_sections(), 1 << 16))
        self.segments: list[Any] = list(islice(self.elf.iter_segments(), _MAX_RECORDS))
        if any(segment["p_offset"] + segment["p_filesz"] > self.size for segment in self.segments):
            raise CorruptError("the file is cut short")

    def of_type(self, section_type: str) -> list[Any]:
        return [section for section in self.sections if section["sh_type"] == section_type]

    def region(self, section: Any) -> Region:  # noqa: ANN401 - pyelftools sections are untyped mappings
        if section["sh_offset"] + section["sh_size"] > self.size:
            raise CorruptError(f"section {section.name} is cut short")
        return Region(self.file, section["sh_offset"], section["sh_size"], section["sh_addr"])

    def named(self, pattern: str) -> list[Region]:
        return [self.region(section) for section in self.of_type("SHT_PROGBITS") if fnmatchcase(section.name, pattern)]

    def code(self) -> list[Region]:
        if not self.sections:
            loaded = [segment for segment in self.segments if segment["p_flags"] & P_FLAGS.PF_X]
            return [Region(self.file, each["p_offset"], each["p_filesz"], each["p_vaddr"]) for each in loaded]
        code = [section for section in self.of_type("SHT_PROGBITS") if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR]
        return [self.region(section) for section in code]

    def symbols(self, section_type: str) -> Iterator[tuple[str, int, int, bool, int, int]]:
        """Name, binding, type, whether defined, address and size. pyelftools is too slow for vendor libraries."""
        for section in self.of_type(section_type):
            table, names_region = self.region(section), self.region(self.sections[section["sh_link"]])
            names = names_region.read(0, names_region.size)
            for name, info, home, address, size in _SYMBOL.iter_unpack(table.read(0, table.size)):
                text = names[name : names.index(b"\0", name)].decode(errors="replace")
                yield text, info >> 4, info & 0xF, home != 0, address, size

    def functions(self) -> Iterator[Symbol]:
        table = "SHT_SYMTAB" if self.of_type("SHT_SYMTAB") else "SHT_DYNSYM"
        for name, _, kind, defined, address, size in self.symbols(table):
            # These two have no size, and would lend their names to all the unnamed code after them.
            if defined and kind in (_FUNCTION, _INDIRECT_FUNCTION) and name not in ("_init", "_fini"):
                yield address, size, name

    def read_links(self, binary: Binary) -> None:
        for segment in self.segments:
            if segment["p_type"] == "PT_INTERP":
                binary.is_program = True
                binary.libc = "musl" if "musl" in segment.get_interp_name() else "glibc"
            elif segment["p_type"] == "PT_DYNAMIC":
                _read_tags(binary, islice(segment.iter_tags(), _MAX_RECORDS))
        binary.is_program = (binary.is_program or self.elf["e_type"] == "ET_EXEC") and not binary.soname
        if "libc.so.6" in binary.needed:
            binary.libc = "glibc"
        elif any(name == "libc.so" or name.startswith("libc.musl") for name in binary.needed):
            binary.libc = "musl"

    def read_symbols(self, binary: Binary) -> bool:
        """Returns whether the symbols show that the file chooses code at run time."""
        for section in self.of_type("SHT_GNU_verneed"):
            for library, versions in islice(section.iter_versions(), 256):
                strong = (version for version in islice(versions, 256) if not version["vna_flags"] & _WEAK_VERSION)
                binary.versions[library.name] = [version.name for version in strong]
        for section in self.of_type("SHT_GNU_verdef"):
            for _, names in islice(section.iter_versions(), _MAX_RECORDS):
                binary.defined_versions.update(each.name for each in islice(names, 1))
        version_table = b"".join(
            region.read(0, region.size) for region in map(self.region, self.of_type("SHT_GNU_versym"))
        )
        dispatches = False
        for place, (name, binding, kind, defined, _, _) in enumerate(self.symbols("SHT_DYNSYM")):
            versioned = int.from_bytes(version_table[2 * place : 2 * place + 2], "little") > 1
            dispatches |= kind == _INDIRECT_FUNCTION if defined else name in _DISPATCH_IMPORTS
            if defined and binding != _LOCAL:
                binary.exports.add(name)
            elif not defined and name and binding != _WEAK:
                (binary.versioned_imports if versioned else binary.imports).add(name)
        return dispatches


def read(file: BinaryIO, path: str, readers: CodeReaders, *, disassemble: bool = True) -> list[Binary]:
    """Nothing for a GPU code object or an unlinked object file, which no host loads by itself."""
    reader = _Reader(file)
    machine = reader.elf["e_machine"]
    if ENUM_E_MACHINE.get(machine) in _DEVICE_MACHINES or reader.elf["e_type"] not in ("ET_DYN", "ET_EXEC"):
        return []
    if machine not in _MACHINES or reader.elf.elfclass != 64 or not reader.elf.little_endian:  # noqa: PLR2004
        return [Binary(path, f"linux/{str(machine).removeprefix('EM_').lower()}")]
    platform, scan = _MACHINES[machine]
    binary = Binary(path, platform)
    reader.read_links(binary)
    dispatches = reader.read_symbols(binary)
    if not disassemble:
        return [binary]
    binary.cpu = scan(reader.code(), Functions(reader.functions))
    binary.cpu.may_dispatch |= dispatches
    binary.read_device_code(reader.named, readers)
    return [binary]
