"""A call's connection to the engine, which lasts no longer than the call."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException

from grpc import ServicerContext

from .arguments import Model, Table
from .messages import BridgeError, CancelledError, HungUpError
from .process import Process

_SECONDS_TO_DIE = 5.0


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


@dataclass(frozen=True)
class Call:
    table: Table
    model: Model
    process: Process
    context: ServicerContext

    def at_end(self, action: Callable[[], None]) -> None:
        """Also when LocalAI cancels the call, or its deadline passes."""
        if not self.context.add_callback(action):
            action()

    def wait_for_turn(self) -> None:
        """The turn lasts until the call ends."""
        turn = self.process.turns.join()
        self.at_end(lambda: self.process.turns.leave(turn))
        turn.wait()
        if not self.context.is_active():
            raise CancelledError

    @contextmanager
    def connection(self) -> Iterator[socket.socket]:
        """An engine stops its work on a call when the connection closes."""
        try:
            with self.process.connect() as connection:
                self.at_end(lambda: _hang_up(connection))
                yield connection
        except (ConnectionError, HTTPException, HungUpError) as error:
            if not self.context.is_active():
                raise CancelledError from None
            # A dying process closes its sockets before it can be waited for.
            if self.process.has_ended(within=_SECONDS_TO_DIE):
                raise BridgeError(self.process.why_it_ended()) from None
            raise BridgeError(f"{self.table.engine} dropped the call: {error!r}. See LocalAI's log.") from None
