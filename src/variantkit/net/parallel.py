"""Worker threads that stop together, on the first failure or on Ctrl-C."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
WORKERS = 3
POLL_SECONDS = 0.05

_stop_signals: ContextVar[tuple[threading.Event, ...]] = ContextVar("stop_signals", default=())


class _Stopped(BaseException):
    """Unwinds work whose result is no longer wanted. Whatever here stopped the work also catches it."""


def check_stopped() -> None:
    """A worker calls this between the steps of anything long."""
    if any(signal.is_set() for signal in _stop_signals.get()):
        raise _Stopped


def sleep(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        check_stopped()
        time.sleep(min(seconds, POLL_SECONDS))


def in_parallel(work: Callable[[ItemT], ResultT], items: Iterable[ItemT], workers: int = WORKERS) -> list[ResultT]:
    """No worker outlives the call."""
    stop = threading.Event()
    signals = (*_stop_signals.get(), stop)
    failures: list[BaseException] = []

    def run(item: ItemT) -> ResultT:
        _stop_signals.set(signals)
        try:
            check_stopped()
            return work(item)
        except BaseException as error:
            failures.append(error)
            stop.set()
            raise

    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(run, items))
    except _Stopped:
        raise failures[0] from failures[0].__cause__
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


@contextmanager
def giving_up_after(seconds: float) -> Iterator[None]:
    """For work that a command can do without: the block is left quietly when its time is over."""
    stop = threading.Event()
    timer = threading.Timer(seconds, stop.set)
    before = _stop_signals.set((*_stop_signals.get(), stop))
    timer.start()
    try:
        yield
    except _Stopped:
        if not stop.is_set():
            raise
    finally:
        timer.cancel()
        _stop_signals.reset(before)
