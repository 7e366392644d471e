"""JSON over HTTP, to an engine that is a server."""

import json
import select
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPConnection, HTTPResponse
from typing import Any

from .call import Call
from .messages import BadRequestError, BridgeError, Fields, HungUpError, UnsupportedError

_HEALTH_SECONDS = 2.0
_EVENTS_AT_ONCE, _PAUSE_MILLISECONDS = 8, 50
_CLOSED = select.POLLHUP | getattr(select, "POLLRDHUP", 0)
_ERRORS: dict[object, type[BridgeError]] = {
    HTTPStatus.BAD_REQUEST: BadRequestError,
    HTTPStatus.NOT_IMPLEMENTED: UnsupportedError,
}


def _send(connection: socket.socket, route: str, body: bytes | None = None) -> HTTPResponse:
    client = HTTPConnection("localhost")
    client.sock = connection
    client.request(
        "GET" if body is None else "POST", route, body, {"Content-Type": "application/json", "Connection": "close"}
    )
    return client.getresponse()


def is_healthy(connection: socket.socket, route: str) -> bool:
    connection.settimeout(_HEALTH_SECONDS)
    with _send(connection, route) as response:
        return response.status == HTTPStatus.OK


def _error(engine: str, content: bytes) -> BridgeError:
    try:
        error = json.loads(content)["error"]
        return _ERRORS.get(error.get("code"), BridgeError)(f"{engine}: {error['message']}")
    except (ValueError, LookupError, TypeError, AttributeError):
        return BridgeError(f"{engine} refused the call: {content.decode(errors='replace')}")


@contextmanager
def _answer(call: Call, kind: str, body: Fields | None) -> Iterator[tuple[socket.socket, HTTPResponse]]:
    route = call.table.routes.get(kind)
    if not route:
        raise UnsupportedError(f"The recipe for {call.table.engine} has no route for {kind}.")
    try:
        content = None if body is None else json.dumps(body, allow_nan=False).encode()
    except ValueError:
        raise BadRequestError("A number in the request is not finite.") from None
    with call.connection() as connection, _send(connection, route, content) as response:
        if response.status != HTTPStatus.OK:
            raise _error(call.table.engine, response.read())
        yield connection, response


def ask(call: Call, kind: str, body: Fields | None = None) -> Any:  # noqa: ANN401 - any JSON
    with _answer(call, kind, body) as (_, response):
        return json.load(response)


def _pause(connection: socket.socket) -> None:
    """Waits briefly for more events, unless some are already there or the connection closes."""
    watch = select.poll()
    watch.register(connection, select.POLLIN)
    if not watch.poll(0):
        watch.modify(connection, _CLOSED)
        watch.poll(_PAUSE_MILLISECONDS)


def events(call: Call, kind: str, body: Fields) -> Iterator[list[Fields]]:
    """Server-sent events: the first few as they come, and then in batches.

    To wake for every token of a quick model would take a twentieth of the engine's CPU.
    """
    with _answer(call, kind, body) as (connection, response):
        batch: list[Fields] = []
        lines = (line for line in response if line.startswith(b"data:") and line.endswith(b"\n"))
        for count, line in enumerate(lines):
            data = line.removeprefix(b"data:").strip()
            if data == b"[DONE]":
                yield batch
                return
            event = json.loads(data)
            if "error" in event:
                yield batch
                raise _error(call.table.engine, data)
            batch.append(event)
            if b"data:" not in response.fp.peek():  # it does not wait, since an empty line ends each event
                yield batch
                batch = []
                if count >= _EVENTS_AT_ONCE:
                    _pause(connection)
        raise HungUpError
