"""The CPU features that the x86-64 code of a PE file needs.

Two things would mislead a plain scan. Visual C++ keeps jump tables among the instructions. And it adds AVX2 and
AVX-512 code to files for any CPU, behind tests of a variable that its runtime sets from CPUID.
"""

import re
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, pairwise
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
_CALL_OR_JUMP = re.compile(rb"[\xe8\xe9](?=(...[\x00\xff]))", re.DOTALL)
_CONDITIONAL_JUMP = re.compile(rb"\x0f[\x80-\x8f](?=(...[\x00\xff]))", re.DOTALL)
_RIP_RELATIVE = rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]"
# The opcodes that move, combine or compare a variable, each with the size of the constant that follows its address.
_STORES = {0x89: 0, 0x88: 0, 0x09: 0, 0xC7: 4, 0xC6: 1}
_LOADS = {0x8B: 0, 0x39: 0, 0x3B: 0, 0x38: 0, 0x85: 0, 0x84: 0, 0xB6: 0, 0x83: 1, 0x80: 1, 0xF6: 1, 0xBA: 1, 0xF7: 4}
_STORES_AND_POINTERS = _STORES | {0x8D: 0}
_WIDE_TEXT_FLAGS = ("avx", "avx2")
_TEMPLATE = "??$"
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

    def _branches(self, pattern: re.Pattern[bytes], span: Span, targets: Collection[int]) -> Iterator[tuple[int, int]]:
        """The source and target of each branch to one of `targets`."""
        shift, unpack = self._shift, _OFFSET.unpack
        for found in self._matches(pattern, span):
            if (target := found.end(1) - shift + unpack(found[1])[0]) in targets:
                yield found.start() - shift, target

    def _private_callees(self, callers: set[Span]) -> set[Span]:
        """What they call, directly or not, that no other file can."""
        # CMake can export every symbol, but other files have their own copies of templates.
        public = (start for start, name in self._exports.items() if not name.startswith(_TEMPLATE))
        private = set(self._starts).difference(public)
        reached, pending = set(callers), list(callers)
        while pending:
            caller = pending.pop()
            branches = (self._branches(each, caller, private) for each in (_CALL_OR_JUMP, _CONDITIONAL_JUMP))
            callees = {self._function(target) for _, target in chain(*branches)} - reached
            reached |= callees
            pending += callees
        return reached - callers

    def _guarded(self, askers: Collection[Span], users: set[Span]) -> set[Span]:
        """The functions that test what the CPU has, and those that only they call. It is exact for `users` alone."""
        testers = self._testers(askers) if users else set()
        callees = self._private_callees(testers) if users - testers else set()
        if callees.isdisjoint(users):
            return testers
        called: dict[Span, set[Span]] = defaultdict(set)
        for source, target in self._branches(_CALL_OR_JUMP, (self._start, self._end), dict(callees)):
            called[self._function(source)].add(self._function(target))
        guarded = testers | callees
        pending = list(called.keys() - guarded)
        while pending:
            exposed = (called[pending.pop()] & guarded) - testers
            guarded -= exposed
            pending += exposed
        return guarded

    def _is_zero_at_first(self, variable: int) -> bool:
        for section in (each for each in self._image.sections if each.is_writable):
            if 0 <= (place := variable - section.address) <= section.loaded_size - _OFFSET.size:
                return place + _OFFSET.size > section.size or not any(self._image.read(variable, _OFFSET.size))
        return False

    def _switched_off(self, functions: Iterable[Span]) -> set[Span]:
        """Those that read a variable which nothing sets. The AVX2 in Visual C++'s wmemchr is behind such a one."""
        tests = ((each, variable) for each in functions for _, variable in self._variables(_LOADS, each))
        switches = [(function, variable) for function, variable in tests if self._is_zero_at_first(variable)]
        changes = self._variables(_STORES_AND_POINTERS, (self._start, self._end)) if switches else ()
        changed = {variable for _, variable in changes}
        return {function for function, variable in switches if variable not in changed}

    def _is_runtime_start_up(self, function: Span) -> bool:
        code = self._image.read(function[0], function[1] - function[0])
        return any(mark in code for mark in _RUNTIME_MARKS)

    def scan(self, file: BinaryIO) -> CpuScan:
        regions = (Region(file, start + self._shift, end - start, start) for start, end in self._instructions())
        found = x86.scan(regions, Functions(self._symbols))
        undecoded = set(map(self._function, found.undecoded))
        data = {span for span in undecoded if span[0] not in self._listed and span[0] not in self._exports}
        askers = set(map(self._function, found.cpuid)) - data
        skipped = data | self._guarded(askers, {self._function(use.address) for use in (*found.uses, *found.unnamed)})
        uses = [(use, function) for use in found.uses if (function := self._function(use.address)) not in skipped]
        idle = self._switched_off({function for use, function in uses if use.flag == "avx2"})
        return CpuScan(
            uses=[use for use, function in uses if not (function in idle and use.flag in _WIDE_TEXT_FLAGS)],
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
