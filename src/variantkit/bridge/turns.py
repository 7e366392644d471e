"""A queue in which calls wait for the engine."""

import threading


class Turns:
    """First come, first served, and `count` at a time. Unlike a semaphore's, a wait can be ended from outside."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._lock = threading.Lock()
        self._queue: list[threading.Event] = []

    def join(self) -> threading.Event:
        """It is set when its turn has come, or it has left."""
        turn = threading.Event()
        with self._lock:
            self._queue.append(turn)
            self._admit()
        return turn

    def leave(self, turn: threading.Event) -> None:
        with self._lock:
            self._queue.remove(turn)
            self._admit()
        turn.set()

    def _admit(self) -> None:
        for turn in self._queue[: self._count]:
            turn.set()
