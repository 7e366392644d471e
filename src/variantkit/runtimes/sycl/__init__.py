"""Intel's GPUs, through oneAPI and Level Zero."""

from variantkit.runtimes.support import RuntimeSupport
from variantkit.runtimes.sycl.code import read_code
from variantkit.runtimes.sycl.devices import detect
from variantkit.runtimes.sycl.rules import SyclRules
from variantkit.runtimes.sycl.toolkit import find_toolkit

SUPPORT = RuntimeSupport(SyclRules, detect, read_code, find_toolkit)
