"""Moves blobs: into the cache as they are used, and between repositories."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from variantkit.config.settings import cache_directory
from variantkit.errors import IntegrityError
from variantkit.events import Progress, Reporter
from variantkit.files import CHUNK, locked
from variantkit.oci.documents import MANIFEST, Artifact, Descriptor, Manifest, decode, part_tag
from variantkit.oci.repository import Repository, checked

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
WORKERS = 3


_interrupted = threading.Event()


def in_parallel(work: Callable[[ItemT], ResultT], items: Iterable[ItemT], workers: int = WORKERS) -> list[ResultT]:
    """No worker outlives the call. Ctrl-C stops transfers at their next chunk."""
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(work, items))
    except KeyboardInterrupt:
        _interrupted.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        _interrupted.clear()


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


def _counted(chunks: Iterable[bytes], blob: Descriptor, progress: Progress) -> Iterator[bytes]:
    done = 0
    for chunk in chunks:
        if _interrupted.is_set():
            raise KeyboardInterrupt
        done += len(chunk)
        progress(done, blob.size)
        yield chunk


def use_blob(source: Repository, blob: Descriptor, progress: Progress, use: Callable[[Iterator[bytes]], None]) -> None:
    """`use` must read to the end, where a wrong digest raises; it may be called again after one."""
    if source.blob_file(blob):
        use(_counted(checked(source.stream_blob(blob), blob), blob, progress))
        return
    path = cached_path(blob)
    with locked(path.with_suffix(".lock")):
        for is_last_try in (False, True):
            try:
                use(_counted(checked(_through_cache(source, blob), blob), blob, progress))
            except IntegrityError:
                path.unlink(missing_ok=True)
                if is_last_try:
                    raise
            else:
                return


def drain(chunks: Iterator[bytes]) -> None:
    for _ in chunks:
        pass


def _copy_blob(source: Repository, destination: Repository, blob: Descriptor, label: str, reporter: Reporter) -> None:
    if destination.has_blob(blob):
        return
    with reporter.task(f"Copying {label}", "bytes") as progress:
        use_blob(source, blob, progress, drain)
        destination.write_blob(blob, source.blob_file(blob) or cached_path(blob), progress)


def copy_manifests(
    source: Repository, destination: Repository, tagged: Sequence[tuple[Descriptor, str, str]], reporter: Reporter
) -> None:
    """Each entry is a manifest, its tag and a label. Blobs go first, so that a tag never points at a gap."""
    contents = in_parallel(source.described_manifest, [descriptor for descriptor, _, _ in tagged])
    blobs: dict[str, tuple[Descriptor, str]] = {}
    for content, (_, _, label) in zip(contents, tagged, strict=True):
        manifest = decode(content, Manifest, label)
        blobs |= {blob.digest: (blob, label) for blob in (manifest.config, *manifest.layers)}
    in_parallel(lambda each: _copy_blob(source, destination, each[0], each[1], reporter), blobs.values())
    for content, (_, tag, _) in zip(contents, tagged, strict=True):
        destination.write_manifest(content, MANIFEST, tag)


def copy_parts(source: Repository, destination: Repository, artifacts: Sequence[Artifact], reporter: Reporter) -> None:
    # A few at a time: Quay keeps a blob that no manifest uses for only an hour.
    for start in range(0, len(artifacts), 2 * WORKERS):
        batch = artifacts[start : start + 2 * WORKERS]
        copy_manifests(
            source, destination, [(each.manifest, part_tag(each.part.key), each.part.name) for each in batch], reporter
        )
