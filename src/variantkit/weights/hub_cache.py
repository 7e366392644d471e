"""A repository's folder in huggingface_hub's cache, which other programs read and write too.

Theirs are `blobs/DIGEST`, the links to those in `snapshots/COMMIT/`, and `refs/REVISION`, which holds a commit.
variantkit adds notes in `.variantkit/`: the commit at which a revision had a file, the files that a quantisation
means, and which files it has downloaded and checked.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from huggingface_hub import constants

from variantkit.errors import VariantkitError
from variantkit.model.recipe.models import COMMIT, HUB_DIGEST, HubBlob, HubFile, HubQuant
from variantkit.reporter import Reporter
from variantkit.system.files import CHUNK, delete_file, locked, move, replacing, write_atomically
from variantkit.system.machine import SYSTEM
from variantkit.system.stopping import check_stopped
from variantkit.weights import ready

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


def cache_root() -> Path:
    return Path(constants.HF_HUB_CACHE).absolute()


class HubCache:
    """A `file` is one at a commit, unless a method says otherwise."""

    def __init__(self, repository: str) -> None:
        self.repository, self.root = repository, cache_root()
        self._folder = SYSTEM.long_path(self.root, _LONGEST_NAME) / ready.folder_name(repository)
        self._notes = self._folder / ready.NOTES

    @classmethod
    def of_every_repository(cls) -> list["HubCache"]:
        return [cls("/".join(each.name.split("--")[1:])) for each in sorted(cache_root().glob("models--*--*"))]

    def path(self, file: HubFile) -> Path:
        return self._folder / "snapshots" / file.revision / file.path

    def blob_path(self, blob: HubBlob) -> Path:
        return self._folder / "blobs" / blob.digest

    def _ref(self, revision: str) -> Path:
        return self._folder / "refs" / revision

    def _commit_note(self, file: HubFile) -> Path:
        return self._notes / "refs" / file.revision / file.shards()[0].path

    def _check_note(self, file: HubFile) -> Path:
        return self._notes / "checked" / file.revision / file.path

    def _pull_note(self, file: HubFile) -> Path:
        return self._notes / "pulled" / file.revision / file.path

    def _choice_note(self, wanted: HubQuant) -> Path:
        return self._notes / "choices" / wanted.revision / (wanted.quant or "latest").lower()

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

    def is_checked(self, file: HubFile) -> bool:
        """Whether its digest was checked and it has not changed since. Hashing at each start would take too long."""
        return self.path(file).is_file() and _read(self._check_note(file)) == ready.stamp(str(self.path(file)))

    def note_checked(self, file: HubFile) -> None:
        _note(self._check_note(file), ready.stamp(str(self.path(file))))

    def files(self) -> list[HubFile]:
        """At every commit. A split one is given by its first file, and only if it is whole."""
        snapshots = self._folder / "snapshots"
        places = (path.relative_to(snapshots).parts for path in sorted(snapshots.glob("*/**/*")))
        found = (HubFile(self.repository, "/".join(names), commit) for commit, *names in places)
        return [file for file in found if file == file.shards()[0] and self._is_whole(file)]

    def choice(self, wanted: HubQuant) -> list[str]:
        """The paths of the model and of any projector, as the hub's listing last gave them."""
        return _read(self._choice_note(wanted)).splitlines()

    def note_choice(self, wanted: HubQuant, paths: Sequence[str]) -> None:
        _note(self._choice_note(wanted), "\n".join(paths))

    def note_ready(self, model: str, files: Sequence[HubFile], *, with_projector: bool) -> None:
        """`files` are those that the text `model` stands for, and may name a branch."""
        found = list(filter(None, map(self.find, files)))
        shards = [shard for file in found for shard in file.shards()]
        if all(map(self.is_checked, shards)):
            top = self._folder.parent
            passed = [self.path(file) for file in found]
            watched = [*map(self.path, shards), self._ref(files[0].revision)]
            text = ready.note_text(
                str(top), *([str(path.relative_to(top)) for path in each] for each in (passed, watched))
            )
            _note(top / ready.note_path(model, with_projector=with_projector), text)

    def was_pulled(self, file: HubFile) -> bool:
        return self._pull_note(file).is_file()

    def delete(self, file: HubFile) -> int:
        """Deletes a file if variantkit pulled it, and its blob unless another file has it. Returns the bytes freed."""
        if not self.was_pulled(file):
            return 0
        path, digest = self.path(file), self.digest_of(file)
        content = self._folder / "blobs" / digest if digest else path
        size = content.stat().st_size
        delete_file(path)
        if digest and any(each.name == digest for each in map(Path.resolve, self._folder.glob("snapshots/*/**/*"))):
            size = 0
        else:
            delete_file(content)
        for note in (self._check_note(file), self._pull_note(file)):
            delete_file(note)
        self._tidy(path.parent)
        return size

    def _tidy(self, emptied: Path) -> None:
        """huggingface_hub calls a repository corrupted if a ref has no snapshot, or if there is no snapshot at all."""
        for folder in takewhile(lambda each: each != self._folder, (emptied, *emptied.parents)):
            SYSTEM.delete_if_empty(folder)
        for ref in filter(Path.is_file, list(self._folder.glob("refs/**/*"))):
            if not (self._folder / "snapshots" / _read(ref)).exists():
                delete_file(ref)
        if not (self._folder / "snapshots").exists():
            SYSTEM.delete_if_possible(self._notes)
            for folder in (self._folder / "refs", self._folder / "blobs", self._folder):
                SYSTEM.delete_if_empty(folder)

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
        if is_new or not path.exists():
            _note(self._pull_note(blob.file), blob.digest)
        with replacing(path) as temporary:
            if SYSTEM.has_symbolic_links:
                with suppress(OSError):
                    temporary.symlink_to(os.path.relpath(target, path.parent))
                    return
            (move if is_new else shutil.copyfile)(target, temporary)
