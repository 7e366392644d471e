"""Which file the dynamic loader takes for each library that a binary asks for. Pure."""

import posixpath
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from variantkit.binaries.binary import Binary

Finder = Callable[[str, Sequence[Binary]], Binary | None]
"""Takes a library's name, and the binary that asks for it followed by those that loaded that one."""


def _expanded(entry: str, owner: Binary) -> str | None:
    """None for an entry that depends on the working directory."""
    if relative := owner.from_origin(entry):
        return posixpath.normpath(posixpath.join(posixpath.dirname(owner.path), relative))
    return posixpath.normpath(entry) if entry.startswith("/") else None


def searched_paths(name: str, loaders: Sequence[Binary]) -> Iterator[str]:
    """Where the search paths in the binaries say to look for a library, in the loader's order."""
    asker = loaders[0]
    if "/" in name and (exact := _expanded(name, asker)):
        yield exact
        return
    inherited = [each for each in loaders[1:] if each.shares_search_paths] if asker.shares_search_paths else []
    for owner in (asker, *inherited):
        directories = filter(None, (_expanded(entry, owner) for entry in owner.search_paths))
        yield from (posixpath.normpath(f"{directory}/{name}") for directory in directories)


def load_order(binary: Binary, find: Finder) -> dict[str, Binary | None]:
    """Breadth first, and each name once, as the loader goes."""
    found: dict[str, Binary | None] = {}
    pending: deque[tuple[Binary, ...]] = deque([(binary,)])
    while pending:
        loaders = pending.popleft()
        for name in loaders[0].needed:
            if name not in found:
                library = found[name] = find(name, loaders)
                if library:
                    pending.append((library, *loaders))
    return found


def _steps_between(path: str, other: str) -> int:
    folders, other_folders = path.split("/")[:-1], other.split("/")[:-1]
    shared = 0
    while shared < min(len(folders), len(other_folders)) and folders[shared] == other_folders[shared]:
        shared += 1
    return len(folders) + len(other_folders) - 2 * shared


class Places:
    """Where the binaries of a tree lie."""

    def __init__(self) -> None:
        self._paths: dict[Binary, list[str]] = {}
        self._by_path: dict[str, Binary] = {}
        self._by_name: dict[str, list[tuple[str, Binary]]] = defaultdict(list)

    def add(self, binary: Binary, links: Iterable[str]) -> list[str]:
        """Returns the names that it answers to."""
        paths = self._paths[binary] = list(dict.fromkeys([*self._paths.get(binary, [binary.path]), *links]))
        names = [posixpath.basename(path) for path in paths]
        for path, name in zip(paths, names, strict=True):
            self._by_path.setdefault(path, binary)
            self._by_name[name].append((path, binary))
        if binary.soname and binary.soname not in names:
            self._by_name[binary.soname].append((binary.path, binary))
            names.append(binary.soname)
        return names

    def paths_of(self, binary: Binary) -> list[str]:
        return self._paths[binary]

    def find(self, name: str, loaders: Sequence[Binary]) -> Binary | None:
        """Tries the search paths, and then the nearest file of that name, because a launcher may add to the path."""
        for path in searched_paths(name, loaders):
            # An absolute path is one inside the tree if the tree is a root file system, as a .deb's is.
            if found := self._by_path.get(path.lstrip("/")):
                return found
        file_name = posixpath.basename(name)

        def remoteness(place: tuple[str, Binary]) -> tuple[int, bool]:
            return _steps_between(place[0], loaders[0].path), posixpath.basename(place[0]) != file_name

        places = self._by_name.get(file_name)
        return min(places, key=remoteness)[1] if places else None
