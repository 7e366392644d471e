"""Its entry in the table of runtimes."""

from variantkit.runtimes.rocm.code import read_code
from variantkit.runtimes.rocm.rules import KERNEL_PACKS, RocmRules
from variantkit.runtimes.rocm.toolkit import find_toolkit
from variantkit.runtimes.support import RuntimeSupport

SUPPORT = RuntimeSupport(RocmRules, read_code, find_toolkit, folders=(KERNEL_PACKS,))
