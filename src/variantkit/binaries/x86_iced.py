"""x86-64 features, from the CPUID requirements that iced-x86 gives for each instruction."""

from collections.abc import Iterable, Iterator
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


def decode_first(code: bytes) -> tuple[str, tuple[str, ...]]:
    instruction = Decoder(64, code).decode()
    return format(instruction, "f"), flags_by_code().get(instruction.code, ())


def _notable_instructions(region: Region) -> Iterator[Instruction]:
    """Those beyond the baseline, CPUID, and bytes that do not decode."""
    notable = frozenset(flags_by_code()) | {Code.CPUID, Code.INVALID}
    position = 0
    while position < region.size:
        chunk = region.peek(position, CHUNK)
        base = region.address + position
        position += len(chunk)
        for instruction in (each for each in Decoder(64, chunk, ip=base) if each.code in notable):
            if instruction.code != Code.INVALID or instruction.ip < base + len(chunk) - _LONGEST_INSTRUCTION:
                yield instruction
            elif position < region.size:
                # The chunk ended inside this instruction: the next one starts with it.
                position = instruction.ip - region.address
                break


def scan(regions: Iterable[Region], functions: Functions) -> CpuScan:
    found, table = CpuScan(), flags_by_code()
    for region in regions:
        function, function_end = "", 0
        seen: set[str] = set()
        for instruction in _notable_instructions(region):
            if (flags := table.get(instruction.code)) is None:
                found.may_dispatch = True
                (found.cpuid if instruction.code == Code.CPUID else found.undecoded).append(instruction.ip)
                continue
            if instruction.ip >= function_end:
                (function, function_end), seen = functions.around(instruction.ip), set()
            if not seen.issuperset(flags):
                text = format(instruction, "f")
                found.uses += [CpuUse(flag, function, text, instruction.ip) for flag in flags if flag not in seen]
                seen.update(flags)
    return found
