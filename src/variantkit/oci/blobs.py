"""Reads and copies blobs. Downloads go through the cache, so that an interrupted one resumes."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from variantkit.errors import IntegrityError
from variantkit.net.downloads import cached_file
from variantkit.oci.repository import Repository, verified
from variantkit.oci.spec import Descriptor
from variantkit.reporter import Progress, Reporter
from variantkit.system.files import CHUNK, delete_file, locked
from variantkit.system.stopping import check_stopped


def cached_path(blob: Descriptor) -> Path:
    return cached_file(blob.digest.removeprefix("sha256:"))


def _through_cache(source: Repository, blob: Descriptor) -> Generator[bytes, None, None]:
    """Yields the bytes that an earlier attempt saved, and then downloads and saves the rest."""
    path = cached_path(blob)
    with path.open("a+b") as file:
        file.seek(0)
        yield from iter(partial(file.read, CHUNK), b"")
        for chunk in source.stream_blob(blob, file.tell()):
            file.write(chunk)
            file.flush()
            yield chunk


def verified_with_progress(chunks: Iterable[bytes], blob: Descriptor, progress: Progress) -> Iterator[bytes]:
    """Passes the blob's bytes through, reports the progress, and raises at the end if the digest is wrong."""
    done = 0
    for chunk in verified(chunks, blob):
        check_stopped()
        done += len(chunk)
        progress(done, blob.size)
        yield chunk


def use_blob(source: Repository, blob: Descriptor, progress: Progress, use: Callable[[Iterator[bytes]], None]) -> None:
    """Calls `use` with the blob's bytes.

    `use` must read to the end, where a wrong digest raises an error. It may then be called a second time.
    """
    if source.blob_file(blob):
        use(verified_with_progress(source.stream_blob(blob), blob, progress))
        return
    path = cached_path(blob)
    with locked(path.with_suffix(".lock")):
        for is_last_try in (False, True):
            try:
                with closing(_through_cache(source, blob)) as chunks:  # an open file cannot be deleted everywhere
                    use(verified_with_progress(chunks, blob, progress))
            except IntegrityError:
                delete_file(path)
                if is_last_try:
                    raise
            else:
                return


def drain(chunks: Iterator[bytes]) -> None:
    for _ in chunks:
        pass


def copy_blob(source: Repository, destination: Repository, blob: Descriptor, label: str, reporter: Reporter) -> None:
    if destination.has_blob(blob):
        return
    with reporter.task(f"Copying {label}", "bytes") as progress:
        use_blob(source, blob, progress, drain)
        destination.write_blob(blob, source.blob_file(blob) or cached_path(blob), progress)
