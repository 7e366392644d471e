"""Writes files as a layer of a container image: tar+gzip, with the same bytes wherever and whenever it is made."""

import gzip
import hashlib
import tarfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, cast

from variantkit.archives.extraction import EPOCH, file_member, write_members
from variantkit.errors import InputError
from variantkit.oci.image.spec import GZIP_LAYER, WHITEOUT
from variantkit.oci.spec import Descriptor
from variantkit.reporter import Progress
from variantkit.system.files import file_digest
from variantkit.system.stopping import check_stopped

_LEVEL = 6


@dataclass(frozen=True)
class Layer:
    """Its paths have no leading slash. All that it holds is root's, but for the `writable` directories."""

    title: str
    files: Mapping[str, Path] = field(default_factory=dict)
    """Where each file or symbolic link lies now, by its path in the image."""
    writable: Mapping[str, int] = field(default_factory=dict)
    """Directories that any user may write to, each with its owner."""


def files_under(root: Path) -> dict[str, Path]:
    """Files and symbolic links, by their paths below `root`."""
    found = (path for path in root.rglob("*") if path.is_symlink() or path.is_file())
    return {path.relative_to(root).as_posix(): path for path in found}


def _directory(name: str, owner: int | None) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.type, member.mode = tarfile.DIRTYPE, 0o755 if owner is None else 0o1777
    member.uid = member.gid = owner or 0
    return member


def _link(name: str, kind: bytes, target: str, mode: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.type, member.linkname, member.mode = kind, target, mode
    return member


def _file_members(files: Mapping[str, Path]) -> Iterator[tarfile.TarInfo]:
    """Equal files become hard links. Their bytes decide, since their inodes differ from one machine to the next."""
    sizes = Counter(location.lstat().st_size for location in files.values())
    first_names: dict[tuple[str, int], str] = {}
    for name in sorted(files, key=PurePosixPath):
        location = files[name]
        if PurePosixPath(name).name.startswith(WHITEOUT):
            raise InputError(f"An image cannot hold {name}, whose name marks a deletion.", "Rename that file.")
        if location.is_symlink():
            yield _link(name, tarfile.SYMTYPE, str(location.readlink()), 0o777)
            continue
        member = file_member(location, name)
        may_repeat = member.size > 0 and sizes[member.size] > 1
        first = first_names.setdefault((file_digest(location), member.mode), name) if may_repeat else name
        yield member if first == name else _link(name, tarfile.LNKTYPE, first, member.mode)


def _members(layer: Layer) -> list[tarfile.TarInfo]:
    parents = {str(parent) for name in (*layer.files, *layer.writable) for parent in PurePosixPath(name).parents[:-1]}
    directories = [_directory(name, layer.writable.get(name)) for name in parents | layer.writable.keys()]
    members = sorted([*directories, *_file_members(layer.files)], key=lambda member: PurePosixPath(member.name))
    for member in members:
        member.mtime = EPOCH
    return members


class _Hashing:
    """An image's config names each layer by the digest of its tar, before compression."""

    def __init__(self, out: gzip.GzipFile, report: Callable[[int], None]) -> None:
        self.digest = hashlib.sha256()
        self._out, self._report = out, report

    def write(self, content: bytes) -> None:
        check_stopped()
        self.digest.update(content)
        self._out.write(content)
        self._report(self._out.tell())


def write_layer(layer: Layer, target: Path, progress: Progress) -> tuple[Descriptor, str]:
    """Returns what `target` now is, and the digest of the tar in it."""
    members = _members(layer)
    total = sum(member.size for member in members)
    with target.open("wb") as file, gzip.GzipFile("", "wb", _LEVEL, file, mtime=0) as compressed:
        tar = _Hashing(compressed, lambda done: progress(min(done, total), total))
        contents = ((member, layer.files[member.name] if member.isreg() else None) for member in members)
        write_members(contents, cast("IO[bytes]", tar))
    blob = Descriptor(media_type=GZIP_LAYER, digest=file_digest(target), size=target.stat().st_size)
    return blob, f"sha256:{tar.digest.hexdigest()}"
