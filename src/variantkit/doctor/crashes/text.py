"""From a log as it was saved, compressed or wrapped, to pieces of plain UTF-8."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING

import zstandard

from variantkit.archive import Readable
from variantkit.errors import InputError
from variantkit.files import CHUNK

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Readable]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True),
}
_NOT_LOGS = {
    b"PK\x03\x04": ("a zip archive", "Unpack it, and give the log inside."),
    b"7z\xbc\xaf": ("a 7z archive", "Unpack it, and give the log inside."),
    b"\x7fELF": ("a program or a core dump", "`variantkit audit` reads programs."),
    b"GGUF\x03\x00": ("a model", "Give what the engine printed as it loaded the model."),
    b"\x89PNG": ("a picture", "Give the log as text."),
    b"\xff\xd8\xff": ("a picture", "Give the log as text."),
    b"LPKSHHRH": ("a systemd journal", "Pipe in what `journalctl --file` prints of it."),
    b"ElfFile\x00": ("a Windows event log", "Save the events as text."),
}
_LONGEST_LINE = 1 << 16
_OVERLAP = 2048  # longer than any clue
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,20}[A-Za-z]")
# A request's image or audio, as base64. Its made-up words would slow the search.
_BLOB = re.compile(rb"[A-Za-z0-9+/]{500,}")
_LONG_LINE = 2000
# Docker's json-file driver.
_WRAPPER = re.compile(rb'\{"log": ?"|\\(?:r\\)?n", ?"stream"[^\n]{0,300}')
_ESCAPED_LETTER = re.compile(rb"\\u(?!d[89a-f]|00[01])([0-9a-f]{4})")
# As JSON, Go and syslog write them inside a string.
_ESCAPES = {rb"\u001b": b"\x1b", rb"\x1b": b"\x1b", rb"\/": b"/", rb"\\\"": b'"', rb"\"": b'"'}


@dataclass(frozen=True)
class Piece:
    text: bytes
    offset: int
    first_line: int


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes put back, as a pipe cannot seek."""

    def __init__(self, head: bytes, rest: Readable) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        content = self._head.read(len(view)) or self._rest.read(len(view))
        view[: len(content)] = content
        return len(content)


def _chunks(stream: Readable) -> Iterator[bytes]:
    chunk = stream.read(CHUNK)
    decompress = next((opener for magic, opener in _DECOMPRESSORS.items() if chunk.startswith(magic)), None)
    try:
        if decompress:
            stream = decompress(io.BufferedReader(_Rejoined(chunk, stream)))
            chunk = stream.read(CHUNK)
        for magic, (kind, hint) in _NOT_LOGS.items():
            if chunk.startswith(magic):
                raise InputError(f"This is {kind}, not a log.", hint)
        decoder = codecs.getincrementaldecoder(json.detect_encoding(chunk))(errors="ignore")
        while chunk:
            yield decoder.decode(chunk).encode(errors="ignore")
            chunk = stream.read(CHUNK)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
        hint = "If it is compressed and cut short, pipe in what its decompressor can still print."
        raise InputError(f"The log cannot be read: {error}.", hint) from None


def _plain(text: bytes) -> bytes:
    # PowerShell's >> appends UTF-16 to any file, and terminals turn spaces into no-break ones.
    text = text.replace(b"\0", b"").replace(b"\xc2\xa0", b" ").replace(b"#033[", b"\x1b[")
    if b"\\" in text:
        text = _WRAPPER.sub(b"", text)
        for escape, meaning in _ESCAPES.items():
            text = text.replace(escape, meaning)
        text = _ESCAPED_LETTER.sub(lambda found: chr(int(found[1], 16)).encode(), text)
    if text.count(b"\n") < len(text) // _LONG_LINE:
        text = _BLOB.sub(b"...", text)
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return _COLOUR.sub(b"", text) if b"\x1b" in text else text


def pieces(stream: Readable) -> Iterator[Piece]:
    """Each ends with a line. Only those of an endless line overlap."""
    offset, line, held = 0, 1, b""
    for chunk in _chunks(stream):
        raw = held + chunk
        end = raw.rfind(b"\n") + 1
        is_endless = len(raw) - end > _LONGEST_LINE
        text, held = (_plain(raw), raw[-_OVERLAP:]) if is_endless else (_plain(raw[:end]), raw[end:])
        yield Piece(text, offset, line)
        offset, line = offset + len(text), line + text.count(b"\n")
    if held:
        yield Piece(_plain(held), offset, line)
