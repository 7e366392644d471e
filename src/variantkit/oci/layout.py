"""An OCI image layout directory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, partial
from pathlib import Path

from variantkit.errors import InputError, NotFoundError
from variantkit.oci.layout_index import MAX_INDEX_BYTES, LayoutIndex
from variantkit.oci.repository import Repository, TaggedManifest
from variantkit.oci.spec import MAX_DOCUMENT_BYTES, Descriptor, too_large
from variantkit.reporter import SILENT, Progress, Reporter
from variantkit.system.files import (
    CHUNK,
    TREE_ROOM,
    SharedLock,
    delete_file,
    file_digest,
    flush,
    is_temporary,
    locked,
    replacing,
    user_path,
    write_atomically,
)
from variantkit.system.machine import SYSTEM
from variantkit.system.stopping import check_stopped

_MARKER = "oci-layout"
_INDEX_FILE = "index.json"
_OWN_TEMPORARIES = (f".{_MARKER}.*", f".{_INDEX_FILE}.*", f"blobs/sha256/.{'[0-9a-f]' * 64}.*")
_Stamp = tuple[int, int, int, int]


def _stamp(path: Path) -> _Stamp:
    """A value that changes whenever the file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read_within(path: Path, limit: int) -> bytes:
    if path.stat().st_size > limit:
        raise too_large(str(path), limit)
    return path.read_bytes()


class Layout(Repository):
    is_local = True

    def __init__(self, root: Path, reporter: Reporter = SILENT) -> None:
        self.root = user_path(root, TREE_ROOM).absolute()
        self.reference = f"oci:{SYSTEM.plain_path(self.root)}"
        self._reporter = reporter
        self._index_path = self.root / _INDEX_FILE
        self._last_index: tuple[_Stamp, bytes, LayoutIndex] | None = None
        self._intact_blobs: dict[str, _Stamp] = {}
        self._has_written = False

    def require_existing(self, hint: str) -> None:
        if not (self.root / _MARKER).is_file():
            raise InputError(f"{self.root} is not an OCI layout.", hint)

    def require_writable(self) -> None:
        """Refuses a directory that holds other files and is not a layout."""
        if not self.root.exists():
            return
        is_empty = self.root.is_dir() and all(path.name.startswith(".") for path in self.root.iterdir())
        # Look for the marker last. Another command may be creating this layout, and it writes the marker first.
        if not is_empty and not (self.root / _MARKER).exists():
            raise InputError(f"{self.root} is neither empty nor an OCI layout.", "Name a new directory.")

    def expect_to_write(self) -> None:
        self.require_writable()

    def _writers_lock(self) -> closing[SharedLock]:
        return closing(SharedLock(self.root / ".writers.lock"))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Temporary files are made only inside this block. So when no one is in it, any that remain are leftovers."""
        if not self._has_written:
            self.remove_leftovers()
        self.root.mkdir(parents=True, exist_ok=True)
        with self._writers_lock() as writers:
            writers.acquire(shared=True)
            if not (self.root / _MARKER).exists():
                write_atomically(self.root / _MARKER, b'{"imageLayoutVersion":"1.0.0"}')
            self._has_written = True
            yield

    def remove_leftovers(self) -> None:
        with locked(self.root / ".lock"), self._writers_lock() as writers:
            if not writers.try_acquire(shared=False):
                return
            for pattern in _OWN_TEMPORARIES:
                for path in filter(is_temporary, list(self.root.glob(pattern))):
                    if path.is_file():
                        delete_file(path)

    @contextmanager
    def locking_tags(self) -> Iterator[None]:
        with locked(self.root / ".release.lock", self._reporter):
            self._index(is_stamp_trusted=False)
            yield
        self.remove_leftovers()

    @cached_property
    def _collection_lock(self) -> SharedLock:
        return SharedLock(self.root / ".parts.lock")

    def _take_collection_lock(self, holder: str, *, shared: bool) -> None:
        # `locked` comes first because it gives a clear error on a file system that has no locks.
        with locked(self.root / ".lock"):
            is_free = self._collection_lock.try_acquire(shared=shared)
        if not is_free:
            self._reporter.note(f"Waiting for {holder} blobs in {self.root}")
            self._collection_lock.acquire(shared=shared)

    def prevent_collection(self) -> None:
        """Makes `collecting_garbage` wait for as long as this object lives, to protect what it is still adding."""
        self._take_collection_lock("a command that is deleting", shared=True)

    @contextmanager
    def collecting_garbage(self) -> Iterator[None]:
        self._take_collection_lock("a command that is adding or deleting", shared=False)
        try:
            with self.locking_tags():
                yield
        finally:
            self._collection_lock.release()

    def _path(self, digest: str) -> Path:
        return self.root / "blobs" / "sha256" / Path(digest.removeprefix("sha256:")).name

    def _index(self, *, is_stamp_trusted: bool = True) -> LayoutIndex:
        """Parses index.json only if it has changed. Writers compare its bytes, because file times are too coarse."""
        if not self._index_path.exists():
            return LayoutIndex.empty(str(self._index_path))
        stamp = _stamp(self._index_path)
        last_stamp, last_content, index = self._last_index or (None, None, None)
        if index and is_stamp_trusted and stamp == last_stamp:
            return index
        content = _read_within(self._index_path, MAX_INDEX_BYTES)
        if index is None or content != last_content:
            index = LayoutIndex.decode(str(self._index_path), content)
        self._last_index = stamp, content, index
        return index

    def _read_manifest(self, name: str) -> bytes:
        if name.startswith("sha256:"):
            if self._path(name).is_file():
                return _read_within(self._path(name), MAX_DOCUMENT_BYTES)
        elif tagged := self._index().find(name):
            return self.described_manifest(tagged)
        raise NotFoundError(f"{self.reference} has no {name}.", "Write it there again.")

    def tagged_digest(self, tag: str) -> str | None:
        tagged = self._index().find(tag)
        return tagged.digest if tagged else None

    def write_manifest(self, content: bytes, media_type: str, tag: str) -> None:
        self.write_manifests([TaggedManifest(content, media_type, tag)])

    def write_manifests(self, manifests: Sequence[TaggedManifest]) -> None:
        with self._writing(), locked(self.root / ".lock"):
            before = self._index(is_stamp_trusted=False)
            after = before.with_tags({each.tag: each.descriptor for each in manifests})
            content = None if after is before else after.encode()
            new = [each.descriptor.digest for each in manifests if not self._path(each.descriptor.digest).exists()]
            try:
                for each in manifests:
                    if not self.has_blob(each.descriptor):
                        write_atomically(self._path(each.descriptor.digest), each.content)
                if content:
                    write_atomically(self._index_path, content)
            except OSError:
                # They have no tag, so nothing else would ever delete them.
                self.delete_blobs(new)
                raise
            if content:
                self._last_index = _stamp(self._index_path), content, after

    def delete_manifests(self, digests: Sequence[str]) -> None:
        with self._writing(), locked(self.root / ".lock"):
            write_atomically(self._index_path, self._index(is_stamp_trusted=False).without(set(digests)).encode())
            self.delete_blobs(digests)

    def delete_blobs(self, digests: Iterable[str]) -> None:
        for digest in digests:
            delete_file(self._path(digest))

    def untagged_manifests(self) -> list[str]:
        return self._index().untagged

    def has_blob(self, blob: Descriptor) -> bool:
        """Also checks the digest. A registry does that on upload, but a disk does not."""
        path = self._path(blob.digest)
        if not path.is_file() or path.stat().st_size != blob.size:
            return False
        stamp = _stamp(path)
        if blob.size <= CHUNK or self._intact_blobs.get(blob.digest) != stamp:
            if file_digest(path) != blob.digest:
                return False
            self._intact_blobs[blob.digest] = stamp
        return True

    def blob_file(self, blob: Descriptor) -> Path:
        if not self._path(blob.digest).is_file():
            raise NotFoundError(f"{self.reference} lacks the blob {blob.digest}.", "Write it there again.")
        return self._path(blob.digest)

    def stream_blob(self, blob: Descriptor, start: int = 0) -> Iterator[bytes]:
        with self.blob_file(blob).open("rb") as file:
            file.seek(start)
            yield from iter(partial(file.read, CHUNK), b"")

    def write_blob(self, blob: Descriptor, file: Path, progress: Progress | None = None) -> None:
        with self._writing(), replacing(self._path(blob.digest)) as temporary:
            with file.open("rb") as original, temporary.open("wb") as copy:
                for chunk in iter(partial(original.read, CHUNK), b""):
                    check_stopped()
                    copy.write(chunk)
                    if progress:
                        progress(copy.tell(), blob.size)
            flush(temporary)

    def tags(self) -> list[str]:
        return self._index().tags
