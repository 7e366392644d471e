"""Names the function that an address is in."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cached_property

Symbol = tuple[int, int, str]
"""Address, size (0 if unknown) and name."""

_UNNAMED_STRETCH = 1 << 16


class Functions:
    def __init__(self, read_symbols: Callable[[], Iterable[Symbol]]) -> None:
        self._read_symbols = read_symbols

    @cached_property
    def _symbols(self) -> list[Symbol]:
        return sorted(self._read_symbols())

    def around(self, address: int) -> tuple[str, int]:
        """A name for the code at `address`, and the address where that name stops applying."""
        place = bisect_right(self._symbols, address, key=lambda symbol: symbol[0])
        following = self._symbols[place][0] if place < len(self._symbols) else address + _UNNAMED_STRETCH
        if place:
            start, size, name = self._symbols[place - 1]
            if size == 0 or address < start + size:
                return name, start + size if size else following
        return f"the code at {address:#x}", min(following, address + _UNNAMED_STRETCH)
