"""NVIDIA's GPUs."""

from variantkit.runtimes.cuda.code import read_code
from variantkit.runtimes.cuda.devices import detect
from variantkit.runtimes.cuda.rules import CudaRules
from variantkit.runtimes.cuda.toolkit import find_toolkit
from variantkit.runtimes.support import RuntimeSupport

SUPPORT = RuntimeSupport(CudaRules, detect, read_code, find_toolkit)
