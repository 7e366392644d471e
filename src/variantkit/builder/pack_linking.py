"""Edits a copy of a packed ELF file, so that the dynamic linker takes no library from the wrong place.

Each edit is made in place, and nothing else in the file moves.
"""

import struct
from pathlib import Path
from typing import BinaryIO

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_D_TAG

from variantkit.audit.binary import Binary

_ANCHORED = ("/", "$ORIGIN", "${ORIGIN}")
_ENTRY = struct.Struct("<qQ")


def _anchored(binary: Binary) -> list[str]:
    return [path for path in binary.search_paths if path.startswith(_ANCHORED)]


def _outranks_launcher(binary: Binary) -> bool:
    """An RPATH comes before run.sh's search path, and a RUNPATH after it."""
    return binary.shares_search_paths and any(path.startswith("/") for path in binary.search_paths)


def strays(binary: Binary) -> bool:
    """A build tree's search path names that tree, and ends in an empty entry, which means the working directory.

    On macOS run.sh's search path comes first, and the system's libraries are named in full.
    """
    has_loose_entry = ":".join(_anchored(binary)) != ":".join(binary.search_paths)
    return binary.platform.startswith("linux/") and (has_loose_entry or _outranks_launcher(binary))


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
    """Mends a search path that strays."""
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
