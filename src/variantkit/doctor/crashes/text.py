"""Turns a log, however it was saved, compressed or wrapped, into pieces of plain UTF-8."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import webencodings

from variantkit.archives.compression import ChunkReader, decompressed, read_exactly
from variantkit.archives.extraction import ArchiveError, Readable
from variantkit.errors import InputError
from variantkit.system.files import CHUNK

_NOT_LOGS = {
    b"PK\x03\x04": ("a zip archive", "Unpack it, and give the log inside."),
    b"7z\xbc\xaf": ("a 7z archive", "Unpack it, and give the log inside."),
    b"\x04\x22\x4d\x18": ("an LZ4 file", "Pipe in what `lz4 -dc` prints of it."),
    b"\x1f\x9d": ("a .Z file", "Pipe in what `zcat` prints of it."),
    b"\x7fELF": ("a program or a core dump", "`variantkit audit` reads programs."),
    b"GGUF\x03\x00": ("a model", "Give what the engine printed as it loaded the model."),
    b"\x89PNG": ("a picture", "Give the log as text."),
    b"\xff\xd8\xff": ("a picture", "Give the log as text."),
    b"LPKSHHRH": ("a systemd journal", "Pipe in what `journalctl --file` prints of it."),
    b"ElfFile\x00": ("a Windows event log", "Save the events as text."),
}
_LONGEST_LINE = 1 << 16
_OVERLAP = 2048  # longer than any pattern
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,20}[A-Za-z]")
# A request's image or audio, as base64. Its made-up words would slow the search.
_BLOB = re.compile(rb"[A-Za-z0-9+/]{500,}")
_BLOB_END, _FEW_LETTERS = 400, 16
_LONG_LINE = 2000
# Docker's json-file driver.
_WRAPPER = re.compile(rb'\{"log": ?"|\\(?:r\\)?n", ?"stream"[^\n]{0,300}')
_ESCAPED_LETTER = re.compile(rb"\\u(?!d[89a-f]|00[01])([0-9a-f]{4})")
# As JSON, Go and syslog write them inside a string.
_ESCAPES = {rb"\u001b": b"\x1b", rb"\x1b": b"\x1b", rb"\/": b"/", rb"\\\"": b'"', rb"\"": b'"'}
_WINDOWS_PATH = re.compile(rb""":[\\/][^\0\n'"<>|:]{1,260}""")
# Windows PowerShell marks a program's stderr so. It breaks long lines between words, and leaves a space at each break.
_POWERSHELL_STDERR = b"NativeCommandError"
_NARROWEST_CONSOLE = 79


@dataclass(frozen=True)
class Piece:
    text: bytes
    offset: int
    first_line: int


def _with_marked_paths(chunk: bytes) -> bytes:
    """A path's letters in a Windows code page may be the cause, so each leaves a mark when it is dropped."""
    return (
        chunk if chunk.isascii() else _WINDOWS_PATH.sub(lambda path: path[0].decode(errors="replace").encode(), chunk)
    )


def _chunks(stream: Readable) -> Iterator[bytes]:
    """The log as UTF-8. Bytes that are not text are dropped."""
    try:
        stream = ChunkReader(decompressed(stream))
        chunks = iter(partial(read_exactly, CHUNK, stream), b"")
        first = next(chunks, b"")
        for magic, (kind, hint) in _NOT_LOGS.items():
            if first.startswith(magic):
                raise InputError(f"This is {kind}, not a log.", hint)
        whole = chain([first], chunks)
        marked = whole if first.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else map(_with_marked_paths, whole)
        texts, _ = webencodings.iter_decode(marked, "utf-8", errors="ignore")
        yield from map(str.encode, texts)
    except (OSError, ArchiveError) as error:
        hint = "If it is compressed and cut short, pipe in what its decompressor can still print."
        raise InputError(f"The log cannot be read: {error.__context__ or error}.", hint) from None


def _shortened(blob: re.Match[bytes]) -> bytes:
    """A blob of few different letters may be a model's garbage, so its end is kept."""
    end = blob[0][-_BLOB_END:]
    return end if len(set(end)) < _FEW_LETTERS else b"..."


def _plain(text: bytes) -> bytes:
    # NULs come from logrotate, and from PowerShell's >> on a UTF-8 file. Terminals write no-break spaces.
    text = text.replace(b"\0", b"").replace(b"\xc2\xa0", b" ").replace(b"#033[", b"\x1b[")
    if b"\\" in text:
        text = _WRAPPER.sub(b"", text)
        for escape, meaning in _ESCAPES.items():
            text = text.replace(escape, meaning)
        text = _ESCAPED_LETTER.sub(lambda found: chr(int(found[1], 16)).encode(), text)
    if text.count(b"\n") < len(text) // _LONG_LINE:
        text = _BLOB.sub(_shortened, text)
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return _COLOUR.sub(b"", text) if b"\x1b" in text else text


def _unwrapped(text: bytes) -> bytes:
    """Joins the lines that PowerShell broke. Empty lines take their place, so that line numbers stay right."""
    lines = text.split(b"\n")
    start = 0
    for number, (previous, line) in enumerate(pairwise(lines.copy()), 1):
        if previous.endswith(b" ") and line.strip() and len(previous + line.split()[0]) >= _NARROWEST_CONSOLE:
            lines[start], lines[number] = lines[start] + line, b""
        else:
            start = number
    return b"\n".join(lines)


def pieces(stream: Readable) -> Iterator[Piece]:
    """Each piece ends at the end of a line. A very long line is cut into pieces that overlap."""
    offset, line, rest, is_wrapped = 0, 1, b"", False
    for chunk in _chunks(stream):
        raw = rest + chunk
        end = raw.rfind(b"\n") + 1
        is_endless = len(raw) - end > _LONGEST_LINE
        text, rest = (_plain(raw), raw[-_OVERLAP:]) if is_endless else (_plain(raw[:end]), raw[end:])
        is_wrapped = is_wrapped or _POWERSHELL_STDERR in text
        yield Piece(_unwrapped(text) if is_wrapped else text, offset, line)
        offset, line = offset + len(text), line + text.count(b"\n")
    if rest:
        yield Piece(_plain(rest), offset, line)
