"""Ranges of a binary file, for the readers of its formats."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from variantkit.system.files import CHUNK

MAX_TABLE_BYTES = 128 << 20


class CorruptError(Exception):
    """The file contradicts its own format."""


@dataclass(frozen=True)
class Region:
    """A range of an open file, read a piece at a time."""

    file: BinaryIO
    offset: int
    size: int
    address: int = 0

    def read(self, start: int, count: int) -> bytes:
        if start + count > self.size or count > MAX_TABLE_BYTES:
            raise CorruptError("a record reaches past its section")
        self.file.seek(self.offset + start)
        content = self.file.read(count)
        if len(content) < count:
            raise CorruptError("the file is cut short")
        return content

    def peek(self, start: int, count: int) -> bytes:
        return self.read(start, min(count, self.size - start))

    def chunks(self, overlap: int = 0) -> Iterator[tuple[int, bytes]]:
        for start in range(0, self.size, CHUNK):
            yield start, self.peek(start, CHUNK + overlap)

    def find(self, pattern: re.Pattern[bytes], start: int) -> int | None:
        """The next match of a pattern of up to 32 bytes."""
        step, overlap = 8192, 32
        for position in range(start, self.size, step):
            if found := pattern.search(self.peek(position, step + overlap)):
                return position + found.start()
        return None
