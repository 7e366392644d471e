"""x86-64 features, from each instruction's CPUID requirements."""

from collections.abc import Iterable
from functools import cache

from iced_x86 import Code, CpuidFeature, Decoder, Instruction, Mnemonic

from variantkit.audit.binary import CpuScan, CpuUse, Region
from variantkit.audit.functions import Functions
from variantkit.files import CHUNK
from variantkit.model.spelling import X86_FLAGS, cpu_flag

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


def decode_first(code: bytes) -> tuple[str, tuple[str, ...]]:
    """The text of the first instruction, and the flags that it needs."""
    instruction = Decoder(64, code).decode()
    return format(instruction, "f"), flags_by_code().get(instruction.code, ())


def scan(regions: Iterable[Region], functions: Functions) -> CpuScan:
    found = CpuScan()
    table = flags_by_code()
    notable = frozenset(table) | {Code.CPUID, Code.INVALID}
    for region in regions:
        position, function, function_end = 0, "", 0
        seen: set[str] = set()
        while position < region.size:
            chunk = region.peek(position, CHUNK)
            is_last = position + len(chunk) == region.size
            base = region.address + position
            position += len(chunk)
            for instruction in Decoder(64, chunk, ip=base):
                if instruction.code not in notable:
                    continue
                if instruction.code in table:
                    if instruction.ip >= function_end:
                        function, function_end = functions.around(instruction.ip)
                        seen = set()
                    for flag in table[instruction.code]:
                        if flag not in seen:
                            seen.add(flag)
                            found.uses.append(CpuUse(flag, function, format(instruction, "f")))
                elif instruction.code == Code.CPUID or instruction.ip < base + len(chunk) - _LONGEST_INSTRUCTION:
                    found.may_dispatch = True
                elif not is_last:
                    # The chunk ended inside this instruction: the next one starts with it.
                    position = instruction.ip - region.address
                    break
    return found
