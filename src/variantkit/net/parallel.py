"""Worker threads that stop together, on the first failure or on Ctrl-C."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from variantkit.system.stopping import Stopped, check_stopped, stop_signals, stopped_by

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
WORKERS = 3


def in_parallel(work: Callable[[ItemT], ResultT], items: Iterable[ItemT], workers: int = WORKERS) -> list[ResultT]:
    """Returns the results in order. Every worker has ended when this returns or raises."""
    stop = threading.Event()
    signals = (*stop_signals(), stop)
    failures: list[BaseException] = []

    def run(item: ItemT) -> ResultT:
        try:
            with stopped_by(*signals):
                check_stopped()
                return work(item)
        except BaseException as error:
            failures.append(error)
            stop.set()
            raise

    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(run, items))
    except Stopped:
        raise failures[0] from failures[0].__cause__
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


@contextmanager
def giving_up_after(seconds: float) -> Iterator[None]:
    """For optional work: when the time is over, the block ends without an error."""
    stop = threading.Event()
    timer = threading.Timer(seconds, stop.set)
    timer.start()
    try:
        with stopped_by(stop):
            yield
    except Stopped:
        if not stop.is_set():
            raise
    finally:
        timer.cancel()
