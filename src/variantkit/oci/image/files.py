"""Reads the files of an image from its layers, as they stream past. Nothing is run."""

import posixpath
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from variantkit.archives.compression import ChunkReader, decompressed, read_exactly
from variantkit.archives.extraction import MAX_BYTES, MAX_ENTRIES, ArchiveError, Entry, extract, tar_entries
from variantkit.oci.blobs import drain, use_blob
from variantkit.oci.image.spec import Image
from variantkit.oci.image.tree import FileTree
from variantkit.oci.repository import Repository
from variantkit.reporter import Reporter
from variantkit.system.files import tree_size

MAX_FILE_BYTES = 128 << 20
"""Of one that is read into memory."""
_END_OF_TAR = bytes(3 * 512)


def _within_limits(entries: Iterable[Entry]) -> Iterator[Entry]:
    total = 0
    for count, entry in enumerate(entries, 1):
        total += entry.size
        if count > MAX_ENTRIES or total > MAX_BYTES or entry.size < 0:
            raise ArchiveError(f"a layer holds more {'entries' if count > MAX_ENTRIES else 'bytes'} than it may")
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
                drain(chunks)  # a wrong digest is the better explanation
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
        """Those of the paths that lead to a file. Each layer that holds one is read again, once."""
        files = {path: node for path in paths if (node := self.tree.file(path))}
        by_layer = {
            number: self._contents(number, {node.position for node in files.values() if node.layer == number})
            for number in sorted({node.layer for node in files.values()})
        }
        return {path: by_layer[node.layer][node.position] for path, node in files.items()}

    def unpack(self, root: Path) -> None:
        """Files and links alone, into an empty directory. Each link leads straight to its file or directory there."""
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
