"""Edits a copy of an ELF file: which libraries it asks for, where it looks, and its debugging sections."""

import io
import struct
from pathlib import Path
from typing import BinaryIO

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_D_TAG

from variantkit.binaries.binary import Binary

_TABLE_ALIGNMENT = 8


def without_debug_info(content: bytes) -> bytes:
    """What is loaded keeps its place and its bytes. The sections stay, empty, so that no index changes."""
    elf = ELFFile(io.BytesIO(content))
    loaded_bytes = max(segment["p_offset"] + segment["p_filesz"] for segment in elf.iter_segments())
    stripped = bytearray(content[:loaded_bytes])

    def align(boundary: int) -> int:
        stripped.extend(bytes(-len(stripped) % max(boundary, 1)))
        return len(stripped)

    section_headers = []
    for section in elf.iter_sections():
        header = section.header.copy()
        start, size = header["sh_offset"], header["sh_size"]
        if header["sh_type"] != "SHT_NOBITS" and start + size > loaded_bytes:
            kept = b"" if section.name.startswith(".debug_") else content[start : start + size]
            header["sh_offset"], header["sh_size"] = align(header["sh_addralign"]), len(kept)
            stripped += kept
        section_headers.append(elf.structs.Elf_Shdr.build(header))
    file_header = elf.header.copy()
    file_header["e_shoff"] = align(_TABLE_ALIGNMENT)
    stripped += b"".join(section_headers)
    stripped[: file_header["e_ehsize"]] = elf.structs.Elf_Ehdr.build(file_header)
    return bytes(stripped)


_ENTRY = struct.Struct("<qQ")


def _anchored(binary: Binary) -> list[str]:
    return [path for path in binary.search_paths if path.startswith(("/", *binary.system.origin_tokens))]


def _outranks_launcher(binary: Binary) -> bool:
    """An RPATH comes before run.sh's search path, and a RUNPATH after it."""
    return binary.shares_search_paths and any(path.startswith("/") for path in binary.search_paths)


def strays(binary: Binary) -> bool:
    """A build tree's search path names that tree, and ends in an empty entry, which means the working directory."""
    has_loose_entry = ":".join(_anchored(binary)) != ":".join(binary.search_paths)
    return has_loose_entry or _outranks_launcher(binary)


def _entries(file: BinaryIO, tag: str) -> list[tuple[int, int, int]]:
    """For each dynamic entry with this tag: its place in the file, its value, and the place of the string table."""
    segments = (each for each in ELFFile(file).iter_segments() if isinstance(each, DynamicSegment))
    return [
        (segment["p_offset"] + number * _ENTRY.size, entry["d_val"], segment.get_table_offset("DT_STRTAB")[1] or 0)
        for segment in segments
        for number, entry in enumerate(segment.iter_tags())
        if entry["d_tag"] == tag
    ]


def confine(copy: Path, binary: Binary) -> None:
    """Removes the relative entries from the copy's search path, and lets the launcher's path come first."""
    with copy.open("r+b") as file:
        for place, value, strings in _entries(file, "DT_RPATH" if binary.shares_search_paths else "DT_RUNPATH"):
            file.seek(strings + value)
            file.write(":".join(_anchored(binary)).encode() + b"\0")
            if _outranks_launcher(binary):
                file.seek(place)
                file.write(_ENTRY.pack(ENUM_D_TAG["DT_RUNPATH"], value))


def clear_soname(copy: Path) -> None:
    """Once it is loaded, a library answers to its soname, whatever file has that name."""
    with copy.open("r+b") as file:
        for place, _, _ in _entries(file, "DT_SONAME"):
            file.seek(place)
            file.write(_ENTRY.pack(ENUM_D_TAG["DT_SONAME"], 0))
