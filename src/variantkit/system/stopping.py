"""Signals that stop work from another thread. They hold for a block, and for the workers that it starts."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

POLL_SECONDS = 0.05

_signals: ContextVar[tuple[threading.Event, ...]] = ContextVar("stop_signals", default=())


class Stopped(BaseException):
    """Unwinds work whose result is no longer wanted. Whatever stopped the work also catches it."""


def stop_signals() -> tuple[threading.Event, ...]:
    """Those in force, for handing on to another thread."""
    return _signals.get()


@contextmanager
def stopped_by(*signals: threading.Event) -> Iterator[None]:
    before = _signals.set((*_signals.get(), *signals))
    try:
        yield
    finally:
        _signals.reset(before)


def check_stopped() -> None:
    """Work calls this between the steps of anything long."""
    if any(signal.is_set() for signal in _signals.get()):
        raise Stopped


def sleep(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        check_stopped()
        time.sleep(min(seconds, POLL_SECONDS))


@contextmanager
def interrupted_by(interrupt: Callable[[], None]) -> Iterator[None]:
    """For a block that waits where it cannot check. On a stop, another thread calls `interrupt` to end the wait."""
    signals, finished = _signals.get(), threading.Event()
    if not signals:
        yield
        return

    def watch() -> None:
        while not finished.wait(POLL_SECONDS):
            if any(signal.is_set() for signal in signals):
                interrupt()
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except Exception:
        check_stopped()  # the interruption itself may look like a failure
        raise
    finally:
        finished.set()
        watcher.join()
    check_stopped()
