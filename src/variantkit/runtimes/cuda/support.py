"""CUDA's entry in the table of runtimes, with the reader of the fatbins in `.nv_fatbin`."""

import re
import struct

from variantkit.runtimes.cuda.rules import CudaRules
from variantkit.runtimes.cuda.toolkit import find_toolkit
from variantkit.runtimes.device_code import DeviceCode, Sections
from variantkit.runtimes.support import RuntimeSupport
from variantkit.system.regions import CorruptError, Region

_FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)
_FATBIN_HEADER = struct.Struct("<4sHHQ")
_FATBIN_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_CODE_KINDS = {1: "compute", 2: "sm"}
_SUFFIX_FLAGS = {0x100000: "a", 0x200000: "f"}
_NOT_PADDING = re.compile(rb"[^\0]")


def _read_entries(region: Region, start: int, end: int, code: DeviceCode) -> None:
    targets = set()
    while start < end:
        fields = _FATBIN_ENTRY.unpack(region.read(start, _FATBIN_ENTRY.size))
        kind, header_size, payload_size, minor, major, architecture, flags = fields
        start += header_size + payload_size
        if header_size < _FATBIN_ENTRY.size or start > end:
            raise CorruptError("a CUDA fatbin entry has a bad size")
        if kind not in _CODE_KINDS:
            continue
        if architecture not in range(10, 10_000):
            raise CorruptError("a CUDA fatbin entry has a bad architecture")
        suffix = next((letter for flag, letter in _SUFFIX_FLAGS.items() if flags & flag), "")
        targets.add(f"{_CODE_KINDS[kind]}_{architecture}{suffix}")
        if _CODE_KINDS[kind] == "compute":
            code.versions.add(f"{major}.{minor}")
    code.add(targets)


def read_code(sections: Sections) -> DeviceCode:
    code = DeviceCode()
    for region in sections.named(".nv_fatbin"):
        end = 0
        while (start := region.find(_NOT_PADDING, end)) is not None:
            magic, _, header_size, size = _FATBIN_HEADER.unpack(region.read(start, _FATBIN_HEADER.size))
            end = start + header_size + size
            if magic != _FATBIN_MAGIC or header_size < _FATBIN_HEADER.size or end > region.size:
                raise CorruptError("a CUDA fatbin has a bad header")
            _read_entries(region, start + header_size, end, code)
    return code


SUPPORT = RuntimeSupport(CudaRules, read_code, find_toolkit)
