"""Frames to and from a worker; build/native/core/worker/worker.h describes them."""

from collections.abc import Iterable, Iterator, Mapping

from .call import Call
from .errors import BadRequestError, BridgeError, HungUpError

_ERRORS = {"refused": BadRequestError, "failed": BridgeError}


def _frame(name: str, content: bytes) -> bytes:
    return f"{name} {len(content)}\n".encode() + content


def exchange(call: Call, values: Mapping[str, object], audio: Iterable[bytes]) -> Iterator[tuple[str, bytes]]:
    """Sends the values that are not empty and then the audio, and yields each frame of the answer as it comes."""
    call.wait_for_turn()  # here, since a worker reads all of a call's audio before it makes that call wait
    with call.connection() as connection, connection.makefile("rb") as answer:
        for name, value in values.items():
            if value:
                connection.sendall(_frame(name, str(value).encode()))
        for samples in audio:
            connection.sendall(_frame("audio", samples))
        connection.sendall(_frame("end", b""))
        while (header := answer.readline()).endswith(b"\n"):
            name, length = header.decode().split()
            content = answer.read(int(length))
            if len(content) < int(length):
                break
            if name in _ERRORS:
                raise _ERRORS[name](f"{call.table.engine}: {content.decode(errors='replace')}")
            if name == "end":
                return
            yield name, content
        raise HungUpError
