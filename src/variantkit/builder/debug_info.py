"""Leaves the debugging sections out of an ELF file, where there may be no `strip` for its architecture."""

import io

from elftools.elf.elffile import ELFFile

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
