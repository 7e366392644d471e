"""The ways people spell flags, architectures and GPU targets, reduced to one each."""

import re

X86_FLAGS = frozenset({
    "sse", "sse2", "pni", "pclmulqdq", "ssse3", "fma", "cx16", "sse4_1", "sse4_2", "movbe", "popcnt", "aes", "xsave",
    "avx", "f16c", "rdrand", "bmi1", "avx2", "bmi2", "avx512f", "avx512dq", "rdseed", "adx", "avx512ifma", "avx512cd",
    "sha_ni", "avx512bw", "avx512vl", "avx512vbmi", "avx512_vbmi2", "gfni", "vaes", "vpclmulqdq", "avx512_vnni",
    "avx512_bitalg", "avx512_vpopcntdq", "amx_bf16", "avx512_fp16", "amx_tile", "amx_int8", "avx_vnni", "avx512_bf16",
    "lahf_lm", "abm", "sse4a", "xop", "fma4",
})  # fmt: skip
ARM_FLAGS = frozenset({
    "fp", "asimd", "aes", "pmull", "sha1", "sha2", "crc32", "atomics", "fphp", "asimdhp", "asimdrdm", "lrcpc", "sha3",
    "asimddp", "sha512", "sve", "asimdfhm", "sve2", "i8mm", "bf16", "sme", "sme2",
})  # fmt: skip
KNOWN_FLAGS = X86_FLAGS | ARM_FLAGS
"""What the probe and the loader can test for."""

_FLAGS = {flag.replace("_", ""): flag for flag in KNOWN_FLAGS} | {
    "sse3": "pni",
    "avx10": "avx",  # macOS writes AVX1.0
    "lzcnt": "abm",
    "lahf": "lahf_lm",
    "sha": "sha_ni",
    "rdrnd": "rdrand",
    "neon": "asimd",
    "dotprod": "asimddp",
    "lse": "atomics",
}
_PLATFORM_WORDS = {
    "amd64": "x86_64", "x86-64": "x86_64", "x64": "x86_64", "arm64": "aarch64",
    "macos": "darwin", "win": "windows", "win32": "windows", "win64": "windows", "windows_nt": "windows",
}  # fmt: skip


def cpu_flag(text: str) -> str:
    """`AVX2`, `sse4.2` or `avx512vnni` in the kernel's spelling."""
    word = text.strip().lower()
    return _FLAGS.get(re.sub(r"[._-]", "", word), word)


def platform_name(text: str) -> str:
    """An OS, an architecture, or both with a slash between."""
    return "/".join(_PLATFORM_WORDS.get(word, word) for word in text.strip().lower().split("/"))


def capability(text: str) -> str:
    """`sm_86`, `86` or `8.6` as `8.6`. Anything else is returned as it came."""
    found = re.fullmatch(r"(?:sm|compute)?_?([0-9]{1,2})\.?([0-9])[af]?", text.strip().lower())
    return f"{int(found[1])}.{found[2]}" if found else text


def gfx_name(text: str) -> str:
    return text.strip().lower().partition(":")[0]


def names_wsl(kernel_release: str) -> bool:
    return "microsoft" in kernel_release.lower()
