"""Links that are ordinary files, for Windows. docs/formats.md describes them. `run` imports this, so it is light.

A link to a folder is one line of text. A link to a program is a launcher with that line at its end.
"""

import os
import zlib

# ruff: noqa: PTH113, PTH123, PTH202

_MARK = b"variantkit link 1 "
_LARGEST = 16 << 20


def link_bytes(target: str, launcher: bytes = b"") -> bytes:
    before, name = launcher + b"\n" if launcher else b"", target.encode()
    return b"%b%b%08x %b\n" % (before, _MARK, zlib.crc32(before + name), name)


def link_target(path: str) -> str | None:
    """None for anything but a link that is as it was written."""
    if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST:
        return None
    with open(path, "rb") as file:
        content = file.read()
    launcher, _, line = content[:-1].rpartition(b"\n")
    target = line.removeprefix(_MARK).partition(b" ")[2].decode(errors="replace")
    return target if content == link_bytes(target, launcher) else None
