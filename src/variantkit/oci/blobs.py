"""Reads blobs through the cache, so that a download that is cut resumes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from variantkit.config.settings import cache_directory
from variantkit.errors import IntegrityError
from variantkit.net.parallel import in_parallel
from variantkit.oci.repository import Repository, checked
from variantkit.oci.spec import Descriptor
from variantkit.reporter import Progress
from variantkit.system.files import CHUNK, BusyError, locked
from variantkit.system.stopping import POLL_SECONDS, check_stopped, sleep

__all__ = ["cached_path", "counted", "drain", "in_parallel", "use_blob"]


def cached_path(blob: Descriptor) -> Path:
    return cache_directory() / "blobs" / blob.digest.removeprefix("sha256:")


def _through_cache(source: Repository, blob: Descriptor) -> Iterator[bytes]:
    """What an earlier attempt saved, then the rest, saved as it passes."""
    path = cached_path(blob)
    with path.open("a+b") as file:
        file.seek(0)
        yield from iter(partial(file.read, CHUNK), b"")
        for chunk in source.stream_blob(blob, file.tell()):
            file.write(chunk)
            file.flush()
            yield chunk


def counted(chunks: Iterable[bytes], blob: Descriptor, progress: Progress) -> Iterator[bytes]:
    done = 0
    for chunk in chunks:
        check_stopped()
        done += len(chunk)
        progress(done, blob.size)
        yield chunk


@contextmanager
def _sole_use(path: Path) -> Iterator[None]:
    """Polls, since Ctrl-C would not reach a worker that waits inside the lock for another command's download."""
    with ExitStack() as held:
        while True:
            try:
                held.enter_context(locked(path.with_suffix(".lock"), wait=False))
                break
            except BusyError:
                sleep(POLL_SECONDS)
        yield


def use_blob(source: Repository, blob: Descriptor, progress: Progress, use: Callable[[Iterator[bytes]], None]) -> None:
    """`use` must read to the end, where a wrong digest raises; it may be called again after one."""
    if source.blob_file(blob):
        use(counted(checked(source.stream_blob(blob), blob), blob, progress))
        return
    path = cached_path(blob)
    with _sole_use(path):
        for is_last_try in (False, True):
            try:
                use(counted(checked(_through_cache(source, blob), blob), blob, progress))
            except IntegrityError:
                path.unlink(missing_ok=True)
                if is_last_try:
                    raise
            else:
                return


def drain(chunks: Iterator[bytes]) -> None:
    for _ in chunks:
        pass
