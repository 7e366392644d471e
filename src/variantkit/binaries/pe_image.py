"""The tables of a PE file, by their addresses in the loaded image.

pefile reads the headers. It is not used for imports and exports, because it is made for malware: it drops long or
odd names and whole tables without an error, and copies the section that holds them, which may be very large.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from mmap import mmap
from typing import NamedTuple

import pefile

from variantkit.errors import CorruptError

_EXPORTS, _IMPORTS, _RESOURCES, _UNWIND, _DELAY_IMPORTS, _DOTNET = 0, 1, 2, 3, 13, 14
_EXECUTABLE, _WRITABLE = 0x20000000, 0x80000000
_EXPORT_DIRECTORY = struct.Struct("<16xIIIIII")
_IMPORT = struct.Struct("<I8xII")
_DELAY_IMPORT = struct.Struct("<4xI8xI12x")
_THUNK, _BY_ORDINAL = struct.Struct("<Q"), 1 << 63
_HINT_BYTES = 2
_UNWIND_ENTRY, _CHAINED = struct.Struct("<III"), 0x20
_VERSION_MARK, _VERSION = struct.pack("<I", 0xFEEF04BD), struct.Struct("<8xHH")
_DOTNET_FLAGS, _ONLY_BYTECODE = struct.Struct("<16xI"), 1
_WORD, _SIZE_FIELD, _NAME_FIELD = struct.Struct("<I"), 8, 12
_PAGE = 4096
_MAX_NAME_BYTES = 1 << 14
_MAX_LIBRARIES = 4096
_MAX_SYMBOLS = 1 << 17


@dataclass(frozen=True)
class Section:
    name: str
    address: int
    offset: int
    size: int
    """In the file. When it is loaded, zeros may follow."""
    loaded_size: int
    capacity: int
    """How large it could grow with nothing moved."""
    header: int
    is_code: bool
    is_writable: bool


class Export(NamedTuple):
    ordinal: int
    address: int
    name: str | None
    forward: str | None
    """`LIBRARY.SYMBOL`, if another DLL holds it."""


class Image:
    def __init__(self, content: mmap) -> None:
        try:
            headers = pefile.PE(data=content, fast_load=True)
        except pefile.PEFormatError as error:
            raise CorruptError(f"its PE headers are not valid ({str(error.value).rstrip('.')})") from None
        file_header, optional = headers.FILE_HEADER, headers.OPTIONAL_HEADER
        self.content = content
        self.machine: int = file_header.Machine
        self.is_64_bit: bool = headers.PE_TYPE == pefile.OPTIONAL_HEADER_MAGIC_PE_PLUS
        self.is_library: bool = file_header.IMAGE_FILE_DLL
        self.base: int = optional.ImageBase
        self.linker: tuple[int, int] = optional.MajorLinkerVersion, optional.MinorLinkerVersion
        self._directories = {n: (each.VirtualAddress, each.Size) for n, each in enumerate(optional.DATA_DIRECTORY)}
        self.sections = [
            Section(
                name=each.Name.rstrip(b"\0").decode(errors="replace"),
                address=each.VirtualAddress,
                offset=each.PointerToRawData,
                size=min(each.SizeOfRawData, each.Misc_VirtualSize or each.SizeOfRawData),
                loaded_size=each.Misc_VirtualSize or each.SizeOfRawData,
                capacity=min(each.SizeOfRawData, each.Misc_VirtualSize + -each.Misc_VirtualSize % _PAGE),
                header=each.get_file_offset(),
                is_code=bool(each.Characteristics & _EXECUTABLE),
                is_writable=bool(each.Characteristics & _WRITABLE),
            )
            for each in headers.sections
        ]
        # Tables are seldom among the code.
        by_use = sorted(self.sections, key=lambda each: each.is_code)
        self._spans = [(each.address, each.address + each.size, each.offset - each.address) for each in by_use]
        ends = (each.PointerToRawData + each.SizeOfRawData for each in headers.sections)
        if len(self.sections) != file_header.NumberOfSections or max(ends, default=0) > len(content):
            raise CorruptError("the file is cut short")

    def _span(self, address: int) -> tuple[int, int]:
        """Where in the file an address lies, and where its section ends."""
        for start, end, shift in self._spans:
            if start <= address < end:
                return address + shift, end + shift
        raise CorruptError("a table lies outside every section")

    def read(self, address: int, size: int) -> bytes:
        if not size:
            return b""
        start, end = self._span(address)
        if start + size > end:
            raise CorruptError("a record reaches past its section")
        return self.content[start : start + size]

    def _record(self, layout: struct.Struct, table: int, number: int = 0) -> tuple[int, ...]:
        return layout.unpack(self.read(table + number * layout.size, layout.size))

    def _array(self, code: str, address: int, length: int) -> tuple[int, ...]:
        return struct.unpack(f"<{length}{code}", self.read(address, length * struct.calcsize(f"<{code}")))

    def _text(self, address: int) -> str:
        start, end = self._span(address)
        if not 0 <= (stop := self.content.find(b"\0", start, end)) <= start + _MAX_NAME_BYTES:
            raise CorruptError("a name has no end")
        return self.content[start:stop].decode(errors="replace")

    def _directory(self, number: int) -> tuple[int, int]:
        address, size = self._directories.get(number, (0, 0))
        return address, size if address else 0

    def exports(self) -> Iterator[Export]:
        table, size = self._directory(_EXPORTS)
        if not table:
            return
        first, total, named, addresses_at, names_at, places_at = self._record(_EXPORT_DIRECTORY, table)
        if max(total, named) > _MAX_SYMBOLS:
            raise CorruptError("it has too many exports")
        addresses, places = self._array("I", addresses_at, total), self._array("H", places_at, named)
        names = map(self._text, self._array("I", names_at, named))
        unnamed = ((place, None) for place in sorted(set(range(total)).difference(places)))
        for place, name in (*zip(places, names, strict=True), *unnamed):
            if address := addresses[place]:
                forward = self._text(address) if table <= address < table + size else None
                yield Export(first + place, address, name, forward)

    def _libraries(self, directory: int, layout: struct.Struct) -> Iterator[tuple[int, ...]]:
        table, _ = self._directory(directory)
        for number in range(_MAX_LIBRARIES if table else 0):
            if not any(record := self._record(layout, table, number)):
                return
            yield record

    def imports(self) -> dict[str, set[str]]:
        """The symbols, by DLL. One that is imported by ordinal is named like `#12`."""
        found: dict[str, set[str]] = {}
        read = count()
        for lookups, name, addresses in self._libraries(_IMPORTS, _IMPORT):
            symbols = found.setdefault(self._text(name), set())
            for number in count():
                (thunk,) = self._record(_THUNK, lookups or addresses, number)
                if not thunk:
                    break
                if next(read) > _MAX_SYMBOLS:
                    raise CorruptError("it has too many imports")
                symbols.add(f"#{thunk & 0xFFFF}" if thunk & _BY_ORDINAL else self._text(thunk + _HINT_BYTES))
        return found

    def rename_imported(self, old: str, new: str) -> None:
        """The new name may be longer, so it goes into the padding that ends a section of constants."""
        table, text = self._directory(_IMPORTS)[0], new.encode() + b"\0"
        names = [self._text(name).lower() for _, name, _ in self._libraries(_IMPORTS, _IMPORT)]
        if old not in names:
            return
        for section in sorted(self.sections, key=lambda each: each.name != ".idata"):
            if section.name in (".idata", ".rdata", ".xdata") and section.loaded_size + len(text) <= section.capacity:
                end = section.offset + section.size
                self.content[end : end + len(text)] = text
                _WORD.pack_into(self.content, section.header + _SIZE_FIELD, section.size + len(text))
                entry, _ = self._span(table + names.index(old) * _IMPORT.size)
                _WORD.pack_into(self.content, entry + _NAME_FIELD, section.address + section.size)
                return
        raise CorruptError(f"it has no room for the name {new}")

    def delay_loaded(self) -> list[str]:
        return [self._text(name) for name, _ in self._libraries(_DELAY_IMPORTS, _DELAY_IMPORT)]

    def functions(self) -> list[tuple[int, int]]:
        """The start and end of each function in `.pdata`. One that calls nothing and saves nothing may be absent."""
        table, size = self._directory(_UNWIND)
        found: list[tuple[int, int]] = []
        for start, end, unwind in sorted(_UNWIND_ENTRY.iter_unpack(self.read(table, size - size % _UNWIND_ENTRY.size))):
            # A function that saves registers on only some paths is listed in pieces, each chained to an earlier one.
            if found and found[-1][1] == start and (unwind & 1 or self.read(unwind, 1)[0] & _CHAINED):
                found[-1] = found[-1][0], end
            elif start < end:
                found.append((start, end))
        return found

    def file_version(self) -> str | None:
        """The major and minor version in its resources."""
        table, size = self._directory(_RESOURCES)
        place = self.content.find(_VERSION_MARK, *self._span(table)) if size else -1
        if place < 0:
            return None
        minor, major = _VERSION.unpack_from(self.content, place)
        return f"{major}.{minor}"

    def is_only_bytecode(self) -> bool:
        """Whether it is a .NET assembly with no machine code."""
        table, _ = self._directory(_DOTNET)
        return bool(table and self._record(_DOTNET_FLAGS, table)[0] & _ONLY_BYTECODE)
