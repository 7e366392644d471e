"""aarch64 features, from each instruction's encoding group, mnemonic and operands."""

import re
from array import array
from collections.abc import Iterable
from functools import cache, lru_cache

import capstone

from variantkit.binaries.binary import CpuScan, CpuUse, Functions
from variantkit.binaries.sections import Region

_SVE_GROUP = 0b0010
# Bits 25 to 28 of integer arithmetic with an immediate and of branches, which are all baseline.
_BASELINE_GROUPS = {0b1000, 0b1001, 0b1011}
_CBZ_W16, _BRANCH_OFFSET = 0x34000010, 0x00FFFFE0

_SVE2 = re.compile(
    r"(?:[su]q?(?:add|sub|abd|aba|mul|mla|mls|shl)[lw][bt]+|sqdm(?:ul|la|ls)l[bt]+|pmull?[bt]?|r?(?:add|sub)hn[bt]"
    r"|(?:adc|sbc)l[bt]|[su]?q?r?shru?n[bt]|[su]qxtu?n[bt]|[su]r?h(?:add|sub)r?|[su]adalp|[su]r?sra|s[lr]i|[su]aba"
    r"|(?:add|[su]max|[su]min|fadd|fmax|fmin|fmaxnm|fminnm)p|sqr?dmulh|sqrdc?ml[as]h|cmla|cdot|(?:sq)?cadd"
    r"|[su]q?r?shlr?|[su]rshr|sqshlu|sqabs|sqneg|suqadd|usqadd|bcax|eor3|n?bsl(?:[12]n)?|xar|eor(?:bt|tb)|tbx"
    r"|n?match|hist(?:cnt|seg)|while(?:ge|gt|hi|hs|rw|wr)|fcvt(?:lt|nt|x|xnt)|flogb|fml[as]l[bt]|bdep|bext|bgrp) .*"
    r"|mul z\S+ z\S+ z\S+|ml[as] z\S+ z\S+ z\S+\]"
)
_RULES = tuple(
    (flag, re.compile(pattern))
    for flag, pattern in (
        ("sme", r"smst(?:art|op)\b.*|msr svcr.*|(?:add|rd)s[vp]l .*"),
        ("i8mm", r"(?:[su]|us)mmla .*|(?:us|su)dot .*"),
        ("bf16", r"bf(?:cvt\w*|dot|mmla|mlal[bt]) .*"),
        ("asimddp", r"[su]dot v.*"),
        ("asimdfhm", r"fml[as]l2? v.*"),
        ("asimdrdm", r"sqrdml[as]h [vhs].*"),
        ("atomics", r"(?:casp?|swp|(?:ld|st)(?:add|clr|eor|set|[su]max|[su]min))a?l?[bh]? .*"),
        ("lrcpc", r"ldapr[bh]? .*"),
        ("crc32", r"crc32.*"),
        ("aes", r"aes\w+ v.*"),
        ("pmull", r"pmull2? v\d+\.1q.*"),
        ("sha1", r"sha1.*"),
        ("sha2", r"sha256.*"),
        ("sha512", r"sha512.*"),
        ("sha3", r"(?:eor3|rax1|xar|bcax) v.*"),
        # Conversions between precisions are baseline; arithmetic on halves is not.
        ("asimdhp", r"(?!fcvt[ln]2? |fml[as]l)(?:f\w+|[su]cvtf) .*v\d+\.[248]h.*"),
        ("fphp", r"(?!fcvt )(?:f\w+|[su]cvtf) (?:.*, )?h\d+\b.*"),
    )
)


@cache
def _disassembler() -> capstone.Cs:
    return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)


@lru_cache(maxsize=1 << 17)
def classify(word: int) -> tuple[str, tuple[str, ...]]:
    """An instruction's text and the flags that it needs."""
    decoded = next(_disassembler().disasm_lite(word.to_bytes(4, "little"), 0), None)
    if decoded is None:
        return "", ()
    text = f"{decoded[2]} {decoded[3]}".strip()
    flags = [flag for flag, pattern in _RULES if pattern.fullmatch(text)]
    group = word >> 25 & 0xF
    if group == 0 and word >> 31:
        flags.append("sme")
    elif group == _SVE_GROUP and "sme" not in flags:
        flags += ["sve", "sve2"] if _SVE2.fullmatch(text) else ["sve"]
    return text, tuple(flags)


def _guards_atomic(word: int) -> bool:
    """`cbz w16`, by which libgcc's helpers skip their atomic instruction. It marks them in a stripped file too."""
    return word & ~_BRANCH_OFFSET == _CBZ_W16


def scan(regions: Iterable[Region], functions: Functions) -> CpuScan:
    found = CpuScan()
    for region in regions:
        function, function_end = "", 0
        seen: set[str] = set()
        last_word = 0
        for start, chunk in region.chunks():
            words = array("I", chunk[: len(chunk) // 4 * 4])
            notable = {word for word in set(words) if word >> 25 & 0xF not in _BASELINE_GROUPS and classify(word)[1]}
            for place in (place for place, word in enumerate(words) if word in notable):
                if (address := region.address + start + 4 * place) >= function_end:
                    (function, function_end), seen = functions.around(address), set()
                text, flags = classify(words[place])
                if flags == ("atomics",) and _guards_atomic(words[place - 1] if place else last_word):
                    found.uses.append(CpuUse("atomics", f"__aarch64_{text.split()[0]}", text))
                    continue
                found.uses += [CpuUse(flag, function, text) for flag in flags if flag not in seen]
                seen.update(flags)
            last_word = words[-1] if words else 0
    return found
