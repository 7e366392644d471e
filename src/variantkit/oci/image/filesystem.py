"""The file system that an image's layers add up to. The layers are streamed, and nothing in them is run."""

import posixpath
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

from variantkit.archives.compression import ChunkReader, decompressed, read_exactly
from variantkit.archives.extraction import MAX_BYTES, MAX_ENTRIES, ArchiveError, Entry, extract, tar_entries
from variantkit.oci.blobs import drain, use_blob
from variantkit.oci.image.config import WHITEOUT, Image
from variantkit.oci.repository import Repository
from variantkit.reporter import Reporter
from variantkit.system.files import tree_size

_OPAQUE = f"{WHITEOUT}{WHITEOUT}.opq"
_MAX_LINKS = 40  # as in Linux
_MAX_PATH = 4096
_MAX_NODES = 4 * MAX_ENTRIES
MAX_FILE_BYTES = 128 << 20
"""The limit for a file that is read into memory."""
_END_OF_TAR = bytes(3 * 512)


@dataclass(slots=True)
class Inode:
    kind: str = "directory"
    mode: int = 0
    target: str = ""
    layer: int = 0
    position: int = 0
    """Its position among the entries of that layer."""
    children: dict[str, "Inode"] = field(default_factory=dict)


def _split(name: str) -> tuple[str, str]:
    """Splits a path into its parent and its name. As in a container engine, `..` cannot go above the root."""
    return posixpath.split(posixpath.normpath(f"/{name.lstrip('/')}"))


class FileTree:
    """The names and links in an image, without the files' contents.

    Paths start at its root, with or without a slash.
    """

    def __init__(self) -> None:
        self._root = Inode()
        self._count = 0

    def _resolve(self, path: str) -> list[tuple[str, Inode | None]] | None:
        """Follows every link, and returns each component with its node, if it exists. Returns None for a loop."""
        steps: list[tuple[str, Inode | None]] = []
        pending, links = path.split("/")[::-1], 0
        while pending:
            name = pending.pop()
            if name in ("", "."):
                continue
            if name == "..":
                del steps[-1:]
                continue
            parent = steps[-1][1] if steps else self._root
            node = parent.children.get(name) if parent else None
            if node is None or node.kind != "symlink":
                steps.append((name, node))
                continue
            links += 1
            if links > _MAX_LINKS:
                return None
            if node.target.startswith("/"):
                steps.clear()
            pending += node.target.split("/")[::-1]
        return steps

    def find(self, path: str) -> Inode | None:
        steps = self._resolve(path)
        if steps is None:
            return None
        return steps[-1][1] if steps else self._root

    def file(self, path: str) -> Inode | None:
        node = self.find(path)
        return node if node and node.kind == "file" else None

    def real_path(self, path: str) -> str:
        """The path with all links resolved, and no leading slash. It need not exist."""
        steps = self._resolve(path)
        return path.lstrip("/") if steps is None else "/".join(name for name, _ in steps)

    def walk(self) -> Iterator[tuple[str, Inode]]:
        """Everything but directories, by its real path."""
        pending = [("", self._root)]
        while pending:
            folder, directory = pending.pop()
            for name, node in sorted(directory.children.items()):
                if node.kind == "directory":
                    pending.append((f"{folder}{name}/", node))
                else:
                    yield folder + name, node

    def _new(self, node: Inode) -> Inode:
        self._count += 1
        if self._count > _MAX_NODES:
            raise ArchiveError("the image has too many entries")
        return node

    def _make_directory(self, path: str) -> Inode:
        directory = self._root
        for name in filter(None, self.real_path(path).split("/")):
            if name not in directory.children or directory.children[name].kind != "directory":
                directory.children[name] = self._new(Inode())
            directory = directory.children[name]
        return directory

    def _delete(self, parent: str, whiteout: str) -> None:
        directory = self.find(parent)
        # A layer that replaces a link with a directory marks it as opaque. That must not empty the link's target.
        is_behind_link = self.real_path(parent) != parent.lstrip("/")
        if directory and whiteout != _OPAQUE:
            directory.children.pop(whiteout.removeprefix(WHITEOUT), None)
        elif directory and not is_behind_link:
            directory.children.clear()

    def _add(self, entry: Entry, layer: int, position: int) -> None:
        parent, name = _split(entry.name)
        siblings = self._make_directory(parent).children
        if entry.kind == "hardlink":
            folder, linked_name = _split(entry.target)
            directory = self.find(folder)
            linked = directory.children.get(linked_name) if directory else None
            if linked is None or linked.kind == "directory":
                raise ArchiveError(f"the link '{entry.name}' leads to no file")
            siblings[name] = self._new(linked)
        elif name and not (entry.kind == "directory" and name in siblings and siblings[name].kind == "directory"):
            siblings[name] = self._new(Inode(entry.kind, entry.mode, entry.target, layer, position))

    def add_layer(self, layer: int, entries: Sequence[Entry]) -> None:
        """Whiteouts are applied first, because they delete only from the layers below."""
        additions = []
        for position, entry in enumerate(entries):
            if max(len(entry.name), len(entry.target)) > _MAX_PATH:
                raise ArchiveError(f"the path '{entry.name:.80}' is too long")
            parent, name = _split(entry.name)
            if name.startswith(WHITEOUT):
                self._delete(parent, name)
            else:
                additions.append((position, entry))
        for position, entry in additions:
            self._add(entry, layer, position)


def _within_limits(entries: Iterable[Entry]) -> Iterator[Entry]:
    total = 0
    for count, entry in enumerate(entries, 1):
        total += entry.size
        if count > MAX_ENTRIES or total > MAX_BYTES or entry.size < 0:
            raise ArchiveError(f"a layer has too many {'entries' if count > MAX_ENTRIES else 'bytes'}")
        yield entry


class ImageFiles:
    def __init__(self, repository: Repository, image: Image, reporter: Reporter) -> None:
        self._repository, self._image, self._reporter = repository, image, reporter
        self.tree = FileTree()
        for number in range(len(image.layers)):
            self.tree.add_layer(number, self._headers(number))

    def visit_layer(self, number: int, visit: Callable[[Iterator[Entry]], None], verb: str = "Reading") -> None:
        """`visit` may stop early. It is called a second time if the first download turns out to be damaged."""

        def use(chunks: Iterator[bytes]) -> None:
            try:
                # `umoci insert` ends its tar with the last byte of the last file, and Docker accepts that.
                tar = ChunkReader(chain(decompressed(ChunkReader(chunks)), [_END_OF_TAR]))
                visit(_within_limits(tar_entries(tar)))
            except ArchiveError:
                drain(chunks)  # raises if the digest is wrong, which explains the failure better
                raise
            drain(chunks)

        with self._reporter.task(f"{verb} layer {number + 1} of {len(self._image.layers)}", "bytes") as progress:
            use_blob(self._repository, self._image.layers[number], progress, use)

    def _headers(self, number: int) -> list[Entry]:
        headers: list[Entry] = []

        def collect(entries: Iterator[Entry]) -> None:
            headers[:] = (replace(entry, content=None) for entry in entries)

        self.visit_layer(number, collect, "Listing")
        return headers

    def _contents(self, number: int, positions: set[int]) -> dict[int, bytes]:
        contents: dict[int, bytes] = {}

        def collect(entries: Iterator[Entry]) -> None:
            for position, entry in zip(range(max(positions) + 1), entries, strict=False):
                if position in positions and entry.content:
                    if entry.size > MAX_FILE_BYTES:
                        raise ArchiveError(f"'{entry.name}' is larger than {MAX_FILE_BYTES >> 20} MiB")
                    contents[position] = read_exactly(entry.size, entry.content)

        self.visit_layer(number, collect)
        return contents

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        """The contents of those paths that lead to a file. Each layer that holds one is read once more."""
        files = {path: node for path in paths if (node := self.tree.file(path))}
        by_layer = {
            number: self._contents(number, {node.position for node in files.values() if node.layer == number})
            for number in sorted({node.layer for node in files.values()})
        }
        return {path: by_layer[node.layer][node.position] for path, node in files.items()}

    def unpack(self, root: Path) -> None:
        """Unpacks files and links into an empty directory. Each link is rewritten to point straight at its target."""
        first_paths: dict[tuple[int, int], str] = {}
        links = []
        for path, node in self.tree.walk():
            if node.kind == "file":
                target = first_paths.setdefault((node.layer, node.position), path)
            else:
                target = self.tree.real_path(path) if node.kind == "symlink" and self.tree.find(path) else path
            if target != path:
                relative = posixpath.relpath(f"/{target}", posixpath.dirname(f"/{path}"))
                links.append(Entry(path, "symlink", 0, target=relative))

        def write(number: int, entries: Iterator[Entry]) -> None:
            kept = (
                replace(entry, name=first_paths[number, position], mode=entry.mode & stat.S_IXUSR)
                for position, entry in enumerate(entries)
                if (number, position) in first_paths
            )
            extract(kept, root, max_bytes=MAX_BYTES - tree_size(root))

        for number in sorted({layer for layer, _ in first_paths}):
            self.visit_layer(number, partial(write, number), "Unpacking")
        extract(links, root, links=True)
