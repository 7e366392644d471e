"""A repository's folder in huggingface_hub's cache, which other programs read and write too.

Theirs are `blobs/DIGEST`, the links to those in `snapshots/COMMIT/`, and `refs/REVISION`, which holds a commit.
variantkit adds notes in `.variantkit/`: the commit at which a revision had a file, and which files it has checked.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from huggingface_hub import constants

from variantkit.errors import VariantkitError
from variantkit.model.recipe.models import COMMIT, HUB_DIGEST, HubBlob, HubFile
from variantkit.reporter import Reporter
from variantkit.system.files import CHUNK, locked, move, replacing, write_atomically
from variantkit.system.machine import SYSTEM
from variantkit.system.stopping import check_stopped

_LONGEST_NAME = 1000
"""More than any path inside the cache."""


def has_digest(path: Path, digest: str, name: str, reporter: Reporter) -> bool:
    """The hub names a large file by its SHA-256, and a small one as git does."""
    if not path.is_file():
        return False
    size = path.stat().st_size
    hashed = hashlib.sha1(b"blob %d\0" % size) if COMMIT.fullmatch(digest) else hashlib.sha256()  # noqa: S324
    with path.open("rb") as stream, reporter.task(f"Checking {name}", "bytes") as progress:
        while chunk := stream.read(CHUNK):
            check_stopped()
            hashed.update(chunk)
            progress(stream.tell(), size)
    return hashed.hexdigest() == digest


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text("utf-8", errors="replace").strip()
    return ""


def _note(path: Path, text: str) -> None:
    """A cache may be read-only, and a missing note costs only a check or a request."""
    if _read(path) != text:
        with suppress(OSError):
            write_atomically(path, text.encode())


class HubCache:
    """A `file` is one at a commit, unless a method says otherwise."""

    def __init__(self, repository: str) -> None:
        self.root = Path(constants.HF_HUB_CACHE).absolute()
        self._folder = SYSTEM.long_path(self.root, _LONGEST_NAME) / f"models--{repository.replace('/', '--')}"

    def path(self, file: HubFile) -> Path:
        return self._folder / "snapshots" / file.revision / file.path

    def blob_path(self, blob: HubBlob) -> Path:
        return self._folder / "blobs" / blob.digest

    def _ref(self, revision: str) -> Path:
        return self._folder / "refs" / revision

    def _commit_note(self, file: HubFile) -> Path:
        return self._folder / ".variantkit/refs" / file.revision / file.shards()[0].path

    def _check_note(self, file: HubFile) -> Path:
        return self._folder / ".variantkit/checked" / file.revision / file.path

    def _is_whole(self, file: HubFile) -> bool:
        return bool(COMMIT.fullmatch(file.revision)) and all(self.path(shard).is_file() for shard in file.shards())

    def find(self, file: HubFile) -> HubFile | None:
        """`file` may name a branch. It is still found after pulling another file has moved that branch on."""
        commits = [file.revision, _read(self._ref(file.revision)), _read(self._commit_note(file))]
        return next(filter(self._is_whole, map(file.at, commits)), None)

    def at_any_commit(self, file: HubFile) -> list[HubFile]:
        return list(filter(self._is_whole, (file.at(each.name) for each in sorted(self._folder.glob("snapshots/*")))))

    def note_commit(self, file: HubFile, commit: str) -> None:
        """Records the commit at which a branch or tag had this file."""
        if file.revision != commit:
            _note(self._commit_note(file), commit)

    def move_ref(self, file: HubFile, commit: str) -> None:
        """Points the revision of `file` at the commit that the hub now gives for it."""
        before = _read(self._ref(file.revision))
        if commit not in (file.revision, before):
            snapshot = self._folder / "snapshots" / before
            for path in filter(Path.is_file, snapshot.rglob("*")) if COMMIT.fullmatch(before) else ():
                kept = HubFile(file.repository, path.relative_to(snapshot).as_posix(), file.revision)
                if self._is_whole(kept.at(before)):
                    self.note_commit(kept, before)
            write_atomically(self._ref(file.revision), commit.encode())
        self.note_commit(file, commit)

    def digest_of(self, file: HubFile) -> str | None:
        """None for a plain file, as in a cache that was copied or cannot hold links."""
        path = self.path(file)
        name = path.readlink().name if path.is_symlink() else ""
        return name if HUB_DIGEST.fullmatch(name) else None

    def _stamp(self, file: HubFile) -> str:
        status = self.path(file).stat()
        return f"{status.st_size} {status.st_mtime_ns}"

    def is_checked(self, file: HubFile) -> bool:
        """Whether its digest was checked and it has not changed since. Hashing at each start would take too long."""
        return self.path(file).is_file() and _read(self._check_note(file)) == self._stamp(file)

    def note_checked(self, file: HubFile) -> None:
        _note(self._check_note(file), self._stamp(file))

    @contextmanager
    def writing(self, blob: HubBlob, reporter: Reporter) -> Iterator[None]:
        """Holds huggingface_hub's own lock, which only avoids a second download. A disk with no locks does without."""
        lock = self._folder.parent / ".locks" / self._folder.name / f"{blob.digest}.lock"
        with ExitStack() as held:
            with suppress(VariantkitError):
                held.enter_context(locked(lock, reporter))
            yield

    def link(self, blob: HubBlob, *, is_new: bool) -> None:
        """On a disk with no links, the blob is moved into the snapshot.

        An older blob may be shared, so it is copied.
        """
        path, target = self.path(blob.file), self.blob_path(blob)
        with replacing(path) as temporary:
            if SYSTEM.has_symbolic_links:
                with suppress(OSError):
                    temporary.symlink_to(os.path.relpath(target, path.parent))
                    return
            (move if is_new else shutil.copyfile)(target, temporary)
