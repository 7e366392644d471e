"""Keeps the dynamic linker from loading a packed binary's libraries from the wrong place.

A build tree's search path names that tree, and ends in an empty entry, which means the working directory.
"""

import struct
from collections.abc import Iterator
from pathlib import Path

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
    """On macOS run.sh's search path comes first, and the system's libraries are named in full."""
    has_loose_entry = ":".join(_anchored(binary)) != ":".join(binary.search_paths)
    return binary.platform.startswith("linux/") and (has_loose_entry or _outranks_launcher(binary))


def _edits(elf: ELFFile, binary: Binary) -> Iterator[tuple[int, bytes]]:
    in_force = "DT_RPATH" if binary.shares_search_paths else "DT_RUNPATH"
    for segment in elf.iter_segments("PT_DYNAMIC"):
        strings = segment.get_table_offset("DT_STRTAB")[1]  # type: ignore[attr-defined]
        for place, tag in enumerate(segment.iter_tags()):  # type: ignore[attr-defined]
            if tag["d_tag"] == in_force:
                yield strings + tag["d_val"], ":".join(_anchored(binary)).encode() + b"\0"
                if _outranks_launcher(binary):
                    yield segment["p_offset"] + place * _ENTRY.size, _ENTRY.pack(ENUM_D_TAG["DT_RUNPATH"], tag["d_val"])


def confine(copy: Path, binary: Binary) -> None:
    """In place: the path only gets shorter, so nothing else in the file moves."""
    with copy.open("r+b") as file:
        for offset, content in list(_edits(ELFFile(file), binary)):
            file.seek(offset)
            file.write(content)
