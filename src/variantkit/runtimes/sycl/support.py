"""Its entry in the table of runtimes."""

from variantkit.runtimes.support import RuntimeSupport
from variantkit.runtimes.sycl.code import read_code
from variantkit.runtimes.sycl.rules import SyclRules
from variantkit.runtimes.sycl.toolkit import find_toolkit

SUPPORT = RuntimeSupport(SyclRules, read_code, find_toolkit)
