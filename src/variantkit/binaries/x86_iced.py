"""x86-64 features, from the CPUID requirements that iced-x86 gives for each instruction."""

from collections.abc import Iterable
from functools import cache

from iced_x86 import Code, CpuidFeature, Decoder, Instruction, Mnemonic

from variantkit.binaries.binary import CpuScan, CpuUse, Functions
from variantkit.binaries.sections import Region
from variantkit.model.spelling import X86_FLAGS, cpu_flag
from variantkit.system.files import CHUNK

_LONGEST_INSTRUCTION = 15
# Older CPUs run these as bsr and bsf, so compilers put them in baseline code.
_NEVER_COUNTED = (Mnemonic.LZCNT, Mnemonic.TZCNT)
# xsave and xgetbv appear only behind a check; the rest are the baseline.
_IGNORED_FLAGS = {"sse", "sse2", "xsave"}
_SPELLED_OTHERWISE = {"CMPXCHG16B": "cx16"}


@cache
def flags_by_code() -> dict[int, tuple[str, ...]]:
    """The instructions beyond the baseline, with what each needs."""
    names = {number: name for name, number in vars(CpuidFeature).items() if name.isupper()}
    table = {}
    for code in (number for name, number in vars(Code).items() if name.isupper()):
        instruction = Instruction()
        instruction.code = code
        needs = (names[feature] for feature in instruction.cpuid_features())
        flags = {_SPELLED_OTHERWISE.get(name) or cpu_flag(name) for name in needs} & X86_FLAGS - _IGNORED_FLAGS
        if flags and instruction.mnemonic not in _NEVER_COUNTED:
            table[code] = tuple(sorted(flags))
    return table


@cache
def _notable_codes() -> frozenset[int]:
    return frozenset(flags_by_code()) | {Code.CPUID, Code.INVALID}


def decode_first(code: bytes) -> tuple[str, tuple[str, ...]]:
    instruction = Decoder(64, code).decode()
    return format(instruction, "f"), flags_by_code().get(instruction.code, ())


def _scan_region(region: Region, functions: Functions, found: CpuScan) -> None:
    table, notable = flags_by_code(), _notable_codes()
    function, function_end = "", 0
    seen: set[str] = set()
    met: set[int] = set()
    position = 0
    while position < region.size:
        chunk = region.peek(position, CHUNK)
        base = region.address + position
        position += len(chunk)
        for instruction in Decoder(64, chunk, ip=base):
            # Nearly all the time goes into this test, which passes each kind of instruction once in a function.
            if (code := instruction.code) not in notable or (code in met and instruction.ip < function_end):
                continue
            address = instruction.ip
            if code == Code.INVALID and address >= base + len(chunk) - _LONGEST_INSTRUCTION:
                if position < region.size:
                    # The chunk ended inside this instruction: the next one starts with it.
                    position = address - region.address
                    break
            elif code not in table:
                found.may_dispatch = True
                (found.cpuid if code == Code.CPUID else found.undecoded).append(address)
            else:
                if address >= function_end:
                    (function, function_end), seen, met = functions.around(address), set(), set()
                met.add(code)
                if not seen.issuperset(flags := table[code]):
                    text = format(instruction, "f")
                    found.uses += [CpuUse(flag, function, text, address) for flag in flags if flag not in seen]
                    seen.update(flags)


def scan(regions: Iterable[Region], functions: Functions) -> CpuScan:
    found = CpuScan()
    for region in regions:
        _scan_region(region, functions, found)
    return found
