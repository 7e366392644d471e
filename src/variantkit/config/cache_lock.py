"""Running commands share the cache, and `gc` clears it only while it has it alone."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count

from variantkit.config.settings import cache_directory
from variantkit.reporter import Reporter
from variantkit.system.files import BusyError, SharedLock, directory_if_used
from variantkit.system.stopping import POLL_SECONDS, sleep

LOCK = ".variantkit.lock"
_SILENT_TRIES = 10
"""A command that is ending also has the lock alone for a moment. That short wait is not worth a message."""


def _try_acquire(lock: SharedLock, *, shared: bool) -> bool:
    return lock.try_acquire(shared=shared) and not lock.is_deleted()


@contextmanager
def _holding(*, shared: bool) -> Iterator[None]:
    """Raises BlockingIOError if it is busy. The last holder deletes the file, so that a reader leaves nothing."""
    path = cache_directory() / LOCK
    with directory_if_used(path.parent):
        try:
            lock = SharedLock(path)
        except FileNotFoundError:
            if path.parent.exists():
                raise
            raise BlockingIOError from None  # another command has just removed the empty cache
        with closing(lock):
            if not _try_acquire(lock, shared=shared):
                raise BlockingIOError
            try:
                yield
            finally:
                with suppress(OSError):
                    if _try_acquire(lock, shared=False):
                        path.unlink()


def _enter(stack: ExitStack, *, shared: bool) -> bool:
    """Returns False if the cache is busy. On a full or read-only disk, the command goes on without the lock."""
    try:
        stack.enter_context(_holding(shared=shared))
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


@contextmanager
def using_cache(reporter: Reporter) -> Iterator[None]:
    """Hold this for a whole command, because it may find a file in the cache in one step and read it in a later one."""
    with ExitStack() as stack:
        for tries in count():
            if _enter(stack, shared=True):
                break
            if tries == _SILENT_TRIES:
                reporter.note(f"Waiting for another variantkit that is clearing {cache_directory()}")
            sleep(POLL_SECONDS)
        yield


@contextmanager
def cache_alone() -> Iterator[None]:
    with ExitStack() as stack:
        if not _enter(stack, shared=False):
            raise BusyError(f"Another variantkit is using {cache_directory()}.", "Try again when it has ended.")
        yield
