"""The file system that an image's layers add up to, without the files' bytes. Pure."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from variantkit.archives.extraction import MAX_ENTRIES, ArchiveError, Entry
from variantkit.oci.image.spec import WHITEOUT

_OPAQUE = f"{WHITEOUT}{WHITEOUT}.opq"
_MAX_LINKS = 40  # as in Linux
_MAX_PATH = 4096
_MAX_NODES = 4 * MAX_ENTRIES


@dataclass(slots=True)
class Node:
    kind: str = "directory"
    mode: int = 0
    target: str = ""
    layer: int = 0
    position: int = 0
    """Among the entries of that layer."""
    children: dict[str, "Node"] = field(default_factory=dict)


def _split(name: str) -> tuple[str, str]:
    """A name cannot climb above the root, as when a container engine unpacks it."""
    return posixpath.split(posixpath.normpath(f"/{name.lstrip('/')}"))


class FileTree:
    """Paths start at the image's root, with or without a slash."""

    def __init__(self) -> None:
        self._root = Node()
        self._count = 0

    def _walk(self, path: str) -> list[tuple[str, Node | None]] | None:
        """The steps from the root once every link is followed, those that are not there too. None for a loop."""
        steps: list[tuple[str, Node | None]] = []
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

    def find(self, path: str) -> Node | None:
        steps = self._walk(path)
        if steps is None:
            return None
        return steps[-1][1] if steps else self._root

    def file(self, path: str) -> Node | None:
        node = self.find(path)
        return node if node and node.kind == "file" else None

    def real_path(self, path: str) -> str:
        """With no link in it, and no leading slash. It need not be there."""
        steps = self._walk(path)
        return path.lstrip("/") if steps is None else "/".join(name for name, _ in steps)

    def walk(self) -> Iterator[tuple[str, Node]]:
        """Everything but directories, by its real path."""
        pending = [("", self._root)]
        while pending:
            folder, directory = pending.pop()
            for name, node in sorted(directory.children.items()):
                if node.kind == "directory":
                    pending.append((f"{folder}{name}/", node))
                else:
                    yield folder + name, node

    def _new(self, node: Node) -> Node:
        self._count += 1
        if self._count > _MAX_NODES:
            raise ArchiveError("the image holds more entries than it may")
        return node

    def _make_directory(self, path: str) -> Node:
        directory = self._root
        for name in filter(None, self.real_path(path).split("/")):
            if name not in directory.children or directory.children[name].kind != "directory":
                directory.children[name] = self._new(Node())
            directory = directory.children[name]
        return directory

    def _delete(self, parent: str, whiteout: str) -> None:
        directory = self.find(parent)
        # A layer that puts a directory in the place of a link marks it opaque, and means nothing behind the link.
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
            siblings[name] = self._new(Node(entry.kind, entry.mode, entry.target, layer, position))

    def add_layer(self, layer: int, entries: Sequence[Entry]) -> None:
        """A whiteout deletes only from the layers below, wherever it stands in its own."""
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
