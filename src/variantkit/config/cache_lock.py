"""Running commands share the cache, and `gc` clears it only while it has it alone."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from variantkit.config.settings import cache_directory
from variantkit.reporter import Reporter
from variantkit.system.files import BusyError, directory_if_used
from variantkit.system.stopping import POLL_SECONDS, sleep

LOCK = ".variantkit.lock"
_SILENT_TRIES = 10
"""A command that is ending has the lock alone for a moment too."""


def _take(descriptor: int, path: Path, operation: int) -> None:
    """Also raises BlockingIOError if the last holder has deleted the file since it was opened."""
    fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
    with suppress(FileNotFoundError):
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return
    raise BlockingIOError


@contextmanager
def _holding(operation: int) -> Iterator[None]:
    """The last holder deletes the file, so that a command which wrote nothing leaves nothing."""
    path = cache_directory() / LOCK
    with directory_if_used(path.parent), ExitStack() as undo:
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except FileNotFoundError:
            if path.parent.exists():
                raise
            raise BlockingIOError from None  # another command has just removed the empty cache
        undo.callback(os.close, descriptor)
        _take(descriptor, path, operation)
        try:
            yield
        finally:
            with suppress(OSError):
                _take(descriptor, path, fcntl.LOCK_EX)
                path.unlink()


def _enter(held: ExitStack, operation: int) -> bool:
    """False if the cache is busy. A full or read-only disk stops neither `gc` nor a command that only reads."""
    try:
        held.enter_context(_holding(operation))
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


@contextmanager
def using_cache(reporter: Reporter) -> Iterator[None]:
    """For a whole command, which finds a source, a part or a download in one step and reads it in a later one."""
    with ExitStack() as held:
        for tries in count():
            if _enter(held, fcntl.LOCK_SH):
                break
            if tries == _SILENT_TRIES:
                reporter.note(f"Waiting for another variantkit that is clearing {cache_directory()}")
            sleep(POLL_SECONDS)
        yield


@contextmanager
def cache_alone() -> Iterator[None]:
    with ExitStack() as held:
        if not _enter(held, fcntl.LOCK_EX):
            raise BusyError(f"Another variantkit is using {cache_directory()}.", "Try again when it has ended.")
        yield
