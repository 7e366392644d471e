"""Runs blocking calls in a thread, which is abandoned if they stall or the command is stopped.

A socket's own timeout is not enough. Every byte that trickles in renews it, and Ctrl-C does not interrupt a read in a
worker thread.
"""

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from time import monotonic
from typing import Generic, TypeVar

from variantkit.system.stopping import POLL_SECONDS, check_stopped

ItemT = TypeVar("ItemT")
STALL_SECONDS = 60
_READ_AHEAD = 8


class _Producer(threading.Thread, Generic[ItemT]):
    def __init__(self, items: Iterable[ItemT]) -> None:
        super().__init__(daemon=True)
        self._items = items
        self.output: queue.Queue[ItemT | Exception] = queue.Queue(_READ_AHEAD)
        self.is_abandoned = False

    def run(self) -> None:
        try:
            for item in self._items:
                self._hand_over(item)
                if self.is_abandoned:
                    return
        except Exception as error:  # noqa: BLE001 - raised again in the thread that waits
            self._hand_over(error)
        else:
            self._hand_over(StopIteration())

    def _hand_over(self, item: ItemT | Exception) -> None:
        while not self.is_abandoned:
            with suppress(queue.Full):
                self.output.put(item, timeout=POLL_SECONDS)
                return

    def take(self, moved_at: Callable[[], float]) -> ItemT | Exception:
        asked_at = monotonic()
        while monotonic() < max(asked_at, moved_at()) + STALL_SECONDS:
            check_stopped()
            with suppress(queue.Empty):
                return self.output.get(timeout=POLL_SECONDS)
        return TimeoutError()


def watched(items: Iterable[ItemT], moved_at: Callable[[], float] = lambda: 0.0) -> Generator[ItemT, None, None]:
    """Raises TimeoutError if an item takes too long. The time counts from `moved_at()` if that is later."""
    producer = _Producer(items)
    producer.start()
    try:
        while True:
            item = producer.take(moved_at)
            if isinstance(item, StopIteration):
                return
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        producer.is_abandoned = True
