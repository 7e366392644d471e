"""The CPU features that the x86-64 code of a PE file needs.

Two things would mislead a plain scan. Visual C++ keeps jump tables among the instructions. And it adds AVX2 and
AVX-512 code to files for any CPU, behind tests of a variable that its runtime sets from CPUID.
"""

import re
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import BinaryIO

from variantkit.binaries import x86
from variantkit.binaries.binary import CpuScan, Functions, Symbol
from variantkit.binaries.pe_image import Image, Section
from variantkit.binaries.sections import Region

Span = tuple[int, int]
"""A start and an end, as addresses in the image."""

_ALIGNMENT = 16
_OFFSET = struct.Struct("<i")
_PADDING = re.compile(rb"\xcc+")
# mov r32, [base + index*4 + TABLE]. The lookaheads let a match start inside a false one.
_TABLE_LOAD = re.compile(rb"\x8b(?=[\x84\x8c\x94\x9c\xa4\xac\xb4\xbc][\x80-\xbf](....))", re.DOTALL)
_TABLE_REACH = 1 << 20
_BRANCH = re.compile(rb"[\xe8\xe9](?=(...[\x00\xff]))|\x0f[\x80-\x8f](?=(...[\x00\xff]))", re.DOTALL)
_RIP_RELATIVE = rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]"
# The opcodes that move, combine or compare a variable, each with the size of the constant that follows its address.
_STORES = {0x89: 0, 0x88: 0, 0x09: 0, 0xC7: 4, 0xC6: 1}
_LOADS = {0x8B: 0, 0x39: 0, 0x3B: 0, 0x38: 0, 0x85: 0, 0x84: 0, 0xB6: 0, 0x83: 1, 0x80: 1, 0xF6: 1, 0xBA: 1, 0xF7: 4}
# Constants in the two functions of Visual C++'s runtime that ask CPUID: an Atom's model, and the bits for FMA.
_RUNTIME_MARKS = (struct.pack("<I", 0x000106C0), struct.pack("<I", 0x18001000))


class _Code:
    """One executable section."""

    def __init__(self, image: Image, section: Section, listed: list[Span], exports: Mapping[int, str]) -> None:
        self._image, self._exports = image, exports
        self._start, self._end = section.address, section.address + section.size
        self._shift = section.offset - section.address
        self._listed = dict(span for span in listed if self._start <= span[0] and span[1] <= self._end)
        edges = [(self._start, self._start), *self._listed.items(), (self._end, self._end)]
        self._gaps = [(one[1], other[0]) for one, other in pairwise(edges) if one[1] < other[0]]
        padded = (self._address(each.end()) for gap in self._gaps for each in self._matches(_PADDING, gap))
        leaves = [*(start for start, _ in self._gaps), *(each for each in padded if each % _ALIGNMENT == 0)]
        known = {self._start, *self._listed, *leaves, *exports}
        self._starts = sorted(start for start in known if self._start <= start < self._end)

    def _address(self, offset: int) -> int:
        return offset - self._shift

    def _matches(self, pattern: re.Pattern[bytes], span: Span) -> Iterator[re.Match[bytes]]:
        return pattern.finditer(self._image.content, span[0] + self._shift, span[1] + self._shift)

    def _function(self, address: int) -> Span:
        place = bisect_right(self._starts, address)
        return self._starts[place - 1], self._starts[place] if place < len(self._starts) else self._end

    def _symbols(self) -> Iterator[Symbol]:
        for start, end in pairwise([*self._starts, self._end]):
            yield start, end - start, self._exports.get(start) or f"the function at {self._image.base + start:#x}"

    def _table_end(self, table: int, user: int) -> int:
        """A switch's table of addresses may be followed by bytes that index it."""
        content, end = self._image.content, table
        while end + _OFFSET.size <= self._end:
            (target,) = _OFFSET.unpack_from(content, end + self._shift)
            if not max(self._start, user - _TABLE_REACH) <= target < table:
                break
            end += _OFFSET.size
        cases, limit = (end - table) // _OFFSET.size, self._function(table)[1]
        if cases and self._function(user)[0] in self._listed and user < table < self._function(user)[1]:
            return limit  # its tables are the last thing in a function
        while end < limit and content[end + self._shift] < cases:
            end += 1
        return end

    def _jump_tables(self) -> Iterator[Span]:
        for load in self._matches(_TABLE_LOAD, (self._start, self._end)):
            user, (table,) = self._address(load.start()), _OFFSET.unpack(load[1])
            is_near = user < table < min(self._end, user + _TABLE_REACH) and table % _OFFSET.size == 0
            if is_near and (end := self._table_end(table, user)) > table:
                yield table, end

    def _instructions(self) -> Iterator[Span]:
        """Decoding starts afresh after each stretch that `.pdata` does not list, in case that was data."""
        restarts = ((end, end) for start, end in self._gaps if end - start >= _ALIGNMENT)
        position = self._start
        for start, end in sorted([*self._jump_tables(), *restarts, (self._end, self._end)]):
            if position < start:
                yield position, start
            position = max(position, end)

    def _variables(self, opcodes: Mapping[int, int], span: Span) -> Iterator[tuple[int, int]]:
        """The address of each instruction with one of these opcodes, and that of the variable which it names."""
        pattern = re.compile(b"[%s](?=%s(....))" % (re.escape(bytes(opcodes)), _RIP_RELATIVE), re.DOTALL)
        for found in self._matches(pattern, span):
            following = self._address(found.end(1)) + opcodes[found[0][0]]
            yield self._address(found.start()), following + _OFFSET.unpack(found[1])[0]

    def _testers(self, askers: Collection[Span]) -> set[Span]:
        """The functions that read what the functions with a CPUID have stored."""
        data = [
            range(each.address, each.address + each.loaded_size) for each in self._image.sections if each.is_writable
        ]
        stored = {variable for asker in askers for _, variable in self._variables(_STORES, asker)}
        stored = {variable for variable in stored if any(variable in section for section in data)}
        loads = self._variables(_LOADS, (self._start, self._end)) if stored else ()
        return {self._function(address) for address, variable in loads if variable in stored}

    def _branches(self, span: Span) -> Iterator[tuple[int, int]]:
        for found in self._matches(_BRANCH, span):
            group = found.lastindex or 1
            yield self._address(found.start()), self._address(found.end(group)) + _OFFSET.unpack(found[group])[0]

    def _with_private_callees(self, testers: set[Span]) -> set[Span]:
        """Adds the functions that are called, directly or not, by these alone."""
        callers: dict[int, set[Span]] = defaultdict(set)
        private = set(self._starts).difference(self._exports)
        for source, target in self._branches((self._start, self._end)):
            if target in private and (caller := self._function(source))[0] != target:
                callers[target].add(caller)
        guarded, pending = set(testers), list(testers)
        while pending:
            for _, target in self._branches(pending.pop()):
                if (
                    target in callers
                    and callers[target] <= guarded
                    and (callee := self._function(target)) not in guarded
                ):
                    guarded.add(callee)
                    pending.append(callee)
        return guarded

    def _is_runtime_start_up(self, function: Span) -> bool:
        code = self._image.read(function[0], function[1] - function[0])
        return any(mark in code for mark in _RUNTIME_MARKS)

    def scan(self, file: BinaryIO) -> CpuScan:
        regions = (Region(file, start + self._shift, end - start, start) for start, end in self._instructions())
        found = x86.scan(regions, Functions(self._symbols))
        undecoded = set(map(self._function, found.undecoded))
        data = {span for span in undecoded if span[0] not in self._listed and span[0] not in self._exports}
        askers = set(map(self._function, found.cpuid)) - data
        testers = self._testers(askers) if found.uses or found.unnamed else set()
        skipped = data | (self._with_private_callees(testers) if testers else testers)
        return CpuScan(
            uses=[use for use in found.uses if self._function(use.address) not in skipped],
            unnamed=[use for use in found.unnamed if self._function(use.address) not in skipped],
            may_dispatch=bool(undecoded - skipped) or not all(map(self._is_runtime_start_up, askers)),
            by_full_decoder=found.by_full_decoder,
        )


def scan(file: BinaryIO, image: Image, exports: Iterable[tuple[int, str]]) -> CpuScan:
    """`exports` are addresses with their names."""
    listed, names = image.functions(), dict(exports)
    scans = [_Code(image, each, listed, names).scan(file) for each in image.sections if each.is_code and each.size]
    return CpuScan(
        uses=[use for each in scans for use in each.uses],
        unnamed=[use for each in scans for use in each.unnamed],
        may_dispatch=any(each.may_dispatch for each in scans),
        by_full_decoder=all(each.by_full_decoder for each in scans),
    )
