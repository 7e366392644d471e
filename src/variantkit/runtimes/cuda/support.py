"""Its entry in the table of runtimes."""

from variantkit.runtimes.cuda.code import read_code
from variantkit.runtimes.cuda.rules import CudaRules
from variantkit.runtimes.cuda.toolkit import find_toolkit
from variantkit.runtimes.support import RuntimeSupport

SUPPORT = RuntimeSupport(CudaRules, read_code, find_toolkit)
