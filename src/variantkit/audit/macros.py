"""The CPU features that a compiler says it may use, from its predefined macros."""

import re

from variantkit.model.spelling import X86_FLAGS, cpu_flag

_ARM_FEATURES = {
    "AES": "aes", "ATOMICS": "atomics", "BF16": "bf16", "BF16_VECTOR_ARITHMETIC": "bf16", "CRC32": "crc32",
    "DOTPROD": "asimddp", "FP16_FML": "asimdfhm", "FP16_SCALAR_ARITHMETIC": "fphp",
    "FP16_VECTOR_ARITHMETIC": "asimdhp", "MATMUL_INT8": "i8mm", "QRDMX": "asimdrdm", "RCPC": "lrcpc", "SHA2": "sha2",
    "SHA3": "sha3", "SHA512": "sha512", "SME": "sme", "SME2": "sme2", "SVE": "sve", "SVE2": "sve2",
}  # fmt: skip
# -mavx turns it on, and no compiler emits it unasked.
_NEVER_EMITTED = {"xsave"}


def enabled_flags(macros: str) -> set[str]:
    """`macros` is what `cc -dM -E` prints."""
    arm = re.findall(r"(?m)^#define __ARM_FEATURE_(\w+) ", macros)
    x86 = re.findall(r"(?m)^#define __([A-Z0-9_]+)__ ", macros)
    x86_flags = {"bmi1" if name == "BMI" else cpu_flag(name) for name in x86} & X86_FLAGS
    return {_ARM_FEATURES[name] for name in arm if name in _ARM_FEATURES} | (x86_flags - _NEVER_EMITTED)
