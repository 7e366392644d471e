"""x86-64 features without iced-x86, from each instruction's encoding and mnemonic.

Capstone's own groups are missing from many instructions, and it cannot decode VNNI, BF16, FP16 or AMX.
So this names the features up to AVX2, and marks what lies beyond as `UNNAMED`.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

import capstone

from variantkit.binaries.binary import UNNAMED, CpuScan, CpuUse, Functions
from variantkit.binaries.sections import Region

_LONGEST_INSTRUCTION = 15
# Capstone decodes all that it is given at once, and starts again after each instruction that it does not know.
_WINDOW = 4096
_VEX2, _VEX3, _EVEX, _XOP = 0xC5, 0xC4, 0x62, 0x8F
_PREFIX_SIZES = {_VEX2: 2, _VEX3: 3, _EVEX: 4}
_SEGMENT_AND_ADDRESS_PREFIXES = bytes.fromhex("262e363e646567")
_MAP_WITH_IMMEDIATES = 3
_MAP_1_IMMEDIATES = bytes.fromhex("70717273c2c4c5c6")
_TRAPS_WITH_OPERANDS = ("ud0", "ud1")  # Capstone leaves the operands out
_MOV = b"\x8b"
# Every CPU with one of AVX-512's extensions has its foundation.
_AVX512 = (UNNAMED, "avx512f")

Rules = tuple[tuple[tuple[str, ...], re.Pattern[str]], ...]


def _rules(*rules: tuple[str, str]) -> Rules:
    return tuple((tuple(flags.split()), re.compile(f"(?:{pattern})(?: .*)?")) for flags, pattern in rules)


# In each table the first match counts.
_LEGACY = _rules(
    ("pni", r"addsubp[sd]|h(?:add|sub)p[sd]|lddqu|mov(?:d|sh|sl)dup|fisttp"),
    ("ssse3", r"pabs[bwd]|palignr|ph(?:add|sub)(?:w|d|sw)|pmaddubsw|pmulhrsw|pshufb|psign[bwd]"),
    (
        "sse4_1",
        (
            r"blendv?p[sd]|dpp[sd]|(?:extract|insert)ps|movntdqa|mpsadbw|packusdw|pblend(?:vb|w)|pcmpeqq|ptest"
            r"|p(?:extr|insr)[bdq]|pextrw word|phminposuw|pm(?:ax|in)(?:sb|sd|ud|uw)|pmov[sz]x\w+|pmul(?:dq|ld)"
            r"|round[ps][sd]"
        ),
    ),
    ("sse4_2", r"crc32|pcmp[ei]str[im]|pcmpgtq"),
    ("sse4a", r"extrq|insertq|movnts[sd]"),
    ("popcnt", r"popcnt"),
    ("movbe", r"movbe"),
    ("cx16", r"(?:lock )?cmpxchg16b"),
    ("aes", r"aes\w+"),
    ("pclmulqdq", r"pclmul\w+"),
    ("sha_ni", r"sha(?:1|256)\w+"),
    ("gfni", r"gf2p8\w+"),
    ("adx", r"ad[co]x"),
    ("rdrand", r"rdrand"),
    ("rdseed", r"rdseed"),
)
_VEX = _rules(
    (" ".join(_AVX512), r"k\w+"),
    ("bmi1", r"andn|bextr|bls(?:i|msk|r)"),
    ("bmi2", r"bzhi|mulx|pdep|pext|(?:ror|sar|shl|shr)x"),
    ("fma", r"vfn?m\w+(?:132|213|231)[ps][sd]"),
    ("fma4", r"vfn?m\w+"),
    ("xop", r"vpermil2p[sd]"),
    ("f16c", r"vcvtph2ps|vcvtps2ph"),
    ("vaes", r"vaes\w+ ymm.*"),
    ("aes avx", r"vaes\w+"),
    ("vpclmulqdq", r"vpclmul\w+ ymm.*"),
    ("avx pclmulqdq", r"vpclmul\w+"),
    ("avx gfni", r"vgf2p8\w+"),
    ("avx", r"vptest|vpermilp[sd]|vperm2f128"),
    (
        "avx2",
        (
            r"(?:vp\w+|vmpsadbw|vmovntdqa) .*ymm.*|v\w+i128|vp?gather\w+|vbroadcasts[sd] \w+, xmm\d+"
            r"|vpbroadcast[bwdq]|vpblendd|vpmaskmov[dq]|vps(?:ll|rl|ra)v[dq]"
        ),
    ),
    ("avx", r"v\w+"),
)


@cache
def _disassembler() -> capstone.Cs:
    return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)


@lru_cache(maxsize=1 << 16)
def _flags(start: bytes, text: str) -> tuple[str, ...]:
    """`start` is the first byte that is not a segment or address prefix."""
    if start[0] == _EVEX:
        return _AVX512
    if start[0] == _XOP and not text.startswith("pop"):
        return (UNNAMED,)
    is_vex = start[0] in _PREFIX_SIZES
    matches = (flags for flags, pattern in (_VEX if is_vex else _LEGACY) if pattern.fullmatch(text))
    return next(matches, (UNNAMED,) if is_vex else ())


def _operands_size(code: bytes) -> int:
    """Of a ModRM byte and the address after it, which are laid out alike in every instruction. 0 if cut short."""
    as_mov = next(_disassembler().disasm_lite(_MOV + code, 0, 1), None)
    return int(as_mov[1]) - len(_MOV) if as_mov else 0


def _vector_size(code: bytes) -> int:
    """The size of a VEX or EVEX instruction, which its layout gives whatever its opcode. 0 for anything else."""
    body = code.lstrip(_SEGMENT_AND_ADDRESS_PREFIXES)
    prefix = _PREFIX_SIZES.get(body[0], 0) if body else 0
    if not prefix or len(body) <= prefix:
        return 0
    opcode_map, opcode = 1 if body[0] == _VEX2 else body[1] & 0b111, body[prefix]
    has_immediate = opcode_map == _MAP_WITH_IMMEDIATES or (opcode_map == 1 and opcode in _MAP_1_IMMEDIATES)
    operands = _operands_size(body[prefix + 1 :])
    return len(code) - len(body) + prefix + 1 + operands + has_immediate if operands else 0


def _decode(code: bytes) -> Iterator[tuple[int, str, tuple[str, ...]]]:
    """Each instruction's size, text and flags. It stops after one that Capstone misreads, whose size may be 0."""
    end = 0
    for offset, size, mnemonic, operands in _disassembler().disasm_lite(code, 0):
        end, text = offset + size, f"{mnemonic} {operands}".strip()
        start = code[offset:end].lstrip(_SEGMENT_AND_ADDRESS_PREFIXES)[:1]
        if mnemonic in _TRAPS_WITH_OPERANDS:
            yield size + _operands_size(code[end : end + _LONGEST_INSTRUCTION]), text, ()
            return
        yield size, text, _flags(start, text)
    if rest := code[end : end + _LONGEST_INSTRUCTION]:
        size = _vector_size(rest)
        is_evex = size and rest.lstrip(_SEGMENT_AND_ADDRESS_PREFIXES)[0] == _EVEX
        yield size, f"(bytes {rest[: size or None].hex(' ')})", _AVX512 if is_evex else (UNNAMED,)


def decode_first(code: bytes) -> tuple[str, tuple[str, ...]]:
    _, text, flags = next(_decode(code))
    return text, flags


def _scan_region(region: Region, functions: Functions, found: CpuScan) -> None:
    function, function_end = "", 0
    seen: set[str] = set()
    position = 0
    while position < region.size:
        window = region.peek(position, _WINDOW + _LONGEST_INSTRUCTION)
        window_end = position + _WINDOW
        for size, text, flags in _decode(window):
            address = region.address + position
            if flags and address >= function_end:
                (function, function_end), seen = functions.around(address), set()
            if not seen.issuperset(flags):
                for flag in (flag for flag in flags if flag not in seen):
                    (found.unnamed if flag == UNNAMED else found.uses).append(CpuUse(flag, function, text, address))
                seen.update(flags)
            if text == "cpuid" or not size:
                found.may_dispatch = True
                (found.cpuid if size else found.undecoded).append(address)
            # With no size to step over, decoding on would read operands as instructions and invent features.
            position = position + size if size else function_end - region.address
            if position >= window_end:
                break


def scan(regions: Iterable[Region], functions: Functions) -> CpuScan:
    found = CpuScan(by_full_decoder=False)
    for region in regions:
        _scan_region(region, functions, found)
    return found
