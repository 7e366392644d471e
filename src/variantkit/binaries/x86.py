"""x86-64 features, from the best decoder that this machine has."""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Protocol, cast

from variantkit.binaries.binary import CpuScan, Functions
from variantkit.binaries.sections import Region

NO_FULL_DECODER = "iced-x86 is not installed"
FULL_DECODER_HINT = "Run this on Linux or an Intel Mac, or `pip install iced-x86`, which needs Rust on Apple silicon."


class Decoder(Protocol):
    def scan(self, regions: Iterable[Region], functions: Functions) -> CpuScan: ...

    def decode_first(self, code: bytes) -> tuple[str, tuple[str, ...]]:
        """The text of the first instruction, and the flags that it needs, which may include `UNNAMED`."""


@cache
def decoder() -> Decoder:
    try:
        return cast("Decoder", import_module("variantkit.binaries.x86_iced"))
    except ImportError:
        return cast("Decoder", import_module("variantkit.binaries.x86_capstone"))


def scan(regions: Iterable[Region], functions: Functions) -> CpuScan:
    return decoder().scan(regions, functions)
