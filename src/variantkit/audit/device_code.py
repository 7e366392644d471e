"""GPU code inside a host binary: NVIDIA fatbins, HIP offload bundles and SPIR-V."""

import re
import struct
import zlib

import zstandard

from variantkit.audit.binary import CorruptError, DeviceCode, Region
from variantkit.files import CHUNK
from variantkit.model.base import NAME_PATTERN, newest

_FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)
_FATBIN_HEADER = struct.Struct("<4sHHQ")
_FATBIN_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_CODE_KINDS = {1: "compute", 2: "sm"}
_SUFFIX_FLAGS = {0x100000: "a", 0x200000: "f"}
_TOOLKIT_OF_PTX = {(8, 6): "12.7", (8, 7): "12.8", (8, 8): "12.9"}

_BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED_MAGIC = b"CCOB"
_COMPRESSED_HEADERS = {1: (20, None), 2: (24, "<I"), 3: (32, "<Q")}
_BUNDLE_START = re.compile(_BUNDLE_MAGIC + b"|" + _COMPRESSED_MAGIC + rb"[\x01-\x03]\0[\0\x01]\0")
_DIRECTORY_BYTES = 1 << 15

_SPIRV_HEADER = re.compile(rb"\x03\x02\x23\x07\0[\0-\x0f]\x01\0")


def _find(region: Region, start: int, pattern: re.Pattern[bytes]) -> int | None:
    step, overlap = 8192, len(_BUNDLE_MAGIC)
    for position in range(start, region.size, step):
        if found := pattern.search(region.peek(position, step + overlap)):
            return position + found.start()
    return None


def cuda_code(region: Region) -> DeviceCode:
    code = DeviceCode()
    position = 0
    while (start := _find(region, position, re.compile(rb"[^\0]"))) is not None:
        magic, _, header_size, size = _FATBIN_HEADER.unpack(region.read(start, _FATBIN_HEADER.size))
        position = start + header_size + size
        if magic != _FATBIN_MAGIC or header_size < _FATBIN_HEADER.size or position > region.size:
            raise CorruptError("a CUDA fatbin has a bad header")
        targets = set()
        entry = start + header_size
        while entry < position:
            fields = _FATBIN_ENTRY.unpack(region.read(entry, _FATBIN_ENTRY.size))
            kind, entry_header, payload, minor, major, architecture, flags = fields
            entry += entry_header + payload
            if entry_header < _FATBIN_ENTRY.size or entry > position:
                raise CorruptError("a CUDA fatbin entry has a bad size")
            if kind not in _CODE_KINDS:
                continue
            if architecture not in range(10, 10_000):
                raise CorruptError("a CUDA fatbin entry has a bad architecture")
            suffix = next((letter for flag, letter in _SUFFIX_FLAGS.items() if flags & flag), "")
            targets.add(f"{_CODE_KINDS[kind]}_{architecture}{suffix}")
            if _CODE_KINDS[kind] == "compute":
                # PTX 7.x came with CUDA 11.x, 8.x with 12.x and 9.x with 13.x.
                code.toolkit = newest((code.toolkit, _TOOLKIT_OF_PTX.get((major, minor), f"{major + 4}.{minor}")))
        code.add(targets)
    return code


def _bundle_directory(bundle: bytes) -> tuple[set[str], int]:
    """The gfx targets of a plain bundle, and its length."""
    if not bundle.startswith(_BUNDLE_MAGIC):
        raise CorruptError("a HIP bundle has a bad header")
    (count,) = struct.unpack_from("<Q", bundle, len(_BUNDLE_MAGIC))
    targets, end, position = set(), 0, len(_BUNDLE_MAGIC) + 8
    for _ in range(count):
        offset, size, id_size = struct.unpack_from("<QQQ", bundle, position)
        position += 24 + id_size
        end = max(end, offset + size)
        found = re.search(rb"amdgcn.*?-(gfx[^:]+)", bundle[position - id_size : position])
        if found and size and re.fullmatch(NAME_PATTERN, target := found[1].decode(errors="replace")):
            targets.add(target)
    return targets, max(end, position)


def _compressed_bundle(region: Region, start: int) -> tuple[set[str], int]:
    version, method = struct.unpack("<HH", region.read(start + 4, 4))
    header_size, size_format = _COMPRESSED_HEADERS[version]
    length = struct.unpack_from(size_format, region.read(start + 8, 8))[0] if size_format else header_size
    # The directory comes first, so the start of the payload is enough.
    payload = region.peek(start + header_size, CHUNK // 4)
    try:
        if method == 0:
            directory = zlib.decompressobj().decompress(payload, _DIRECTORY_BYTES)
        else:
            directory = zstandard.ZstdDecompressor().stream_reader(payload).read(_DIRECTORY_BYTES)
    except (zlib.error, zstandard.ZstdError) as error:
        raise CorruptError(f"a HIP bundle does not decompress: {error}") from None
    return _bundle_directory(directory)[0], max(length, header_size)


def rocm_code(region: Region) -> DeviceCode:
    code = DeviceCode()
    position = 0
    while (start := _find(region, position, _BUNDLE_START)) is not None:
        head = region.peek(start, _DIRECTORY_BYTES)
        compressed = head.startswith(_COMPRESSED_MAGIC)
        targets, length = _compressed_bundle(region, start) if compressed else _bundle_directory(head)
        position = start + length
        if position > region.size:
            raise CorruptError("a HIP bundle reaches past its section")
        code.add(targets)
    return code


def vulkan_code(regions: list[Region]) -> DeviceCode:
    code = DeviceCode()
    for region in regions:
        for _, chunk in region.chunks(overlap=7):
            for _ in _SPIRV_HEADER.finditer(chunk):
                code.add({"spirv"})
    return code
