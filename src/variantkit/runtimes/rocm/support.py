"""ROCm's entry in the table of runtimes, with the reader of the offload bundles in `.hip_fatbin`."""

import re
import struct
import zlib

import zstandard

from variantkit.model.base import NAME_PATTERN
from variantkit.runtimes.device_code import DeviceCode, Sections
from variantkit.runtimes.rocm.rules import KERNEL_PACKS, RocmRules
from variantkit.runtimes.rocm.toolkit import find_toolkit
from variantkit.runtimes.support import RuntimeSupport
from variantkit.system.files import CHUNK
from variantkit.system.regions import CorruptError, Region

_BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED_MAGIC = b"CCOB"
_COMPRESSED_HEADERS = {1: (20, None), 2: (24, "<I"), 3: (32, "<Q")}
_BUNDLE_START = re.compile(_BUNDLE_MAGIC + b"|" + _COMPRESSED_MAGIC + rb"[\x01-\x03]\0[\0\x01]\0")
_DIRECTORY_BYTES = 1 << 15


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


def read_code(sections: Sections) -> DeviceCode:
    code = DeviceCode()
    for region in sections.named(".hip_fatbin"):
        end = 0
        while (start := region.find(_BUNDLE_START, end)) is not None:
            head = region.peek(start, _DIRECTORY_BYTES)
            is_compressed = head.startswith(_COMPRESSED_MAGIC)
            targets, length = _compressed_bundle(region, start) if is_compressed else _bundle_directory(head)
            end = start + length
            if end > region.size:
                raise CorruptError("a HIP bundle reaches past its section")
            code.add(targets)
    return code


SUPPORT = RuntimeSupport(RocmRules, read_code, find_toolkit, folders=(KERNEL_PACKS,))
