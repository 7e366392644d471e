"""Writes a container image with no daemon. Its tar+gzip layers have the same bytes wherever they are made."""

import gzip
import hashlib
import tarfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from variantkit.archives.extraction import EPOCH, file_member, write_members
from variantkit.config.settings import cache_directory
from variantkit.errors import InputError
from variantkit.model.base import canonical_json
from variantkit.net.parallel import in_parallel
from variantkit.oci.blobs import copy_blob
from variantkit.oci.image.config import GZIP_LAYER, IMAGE_CONFIG, LAYER_TYPES, WHITEOUT, Image
from variantkit.oci.repository import Repository
from variantkit.oci.spec import Descriptor, Manifest, oci_platform
from variantkit.reporter import Progress, Reporter
from variantkit.system.files import file_digest, scratch_directory
from variantkit.system.stopping import check_stopped

_CREATED = "1970-01-01T00:00:00Z"
_LEVEL = 6


@dataclass(frozen=True)
class Layer:
    """Paths have no leading slash. Root owns everything except the `writable` directories."""

    title: str
    files: Mapping[str, Path] = field(default_factory=dict)
    """The location on disk of each file or symbolic link, by its path in the image."""
    writable: Mapping[str, int] = field(default_factory=dict)
    """Directories that any user may write to, each with its owner."""
    is_compressed: bool = True
    """If not, gzip only frames it."""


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
    """Equal files become hard links. They are compared by content, because inodes differ between machines."""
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
    """Hashes the tar before compression, because the image's config names each layer by that digest."""

    def __init__(self, out: gzip.GzipFile, report: Callable[[int], None]) -> None:
        self.digest = hashlib.sha256()
        self._out, self._report = out, report

    def write(self, content: bytes) -> None:
        check_stopped()
        self.digest.update(content)
        self._out.write(content)
        self._report(self._out.tell())


def _compress(layer: Layer, target: Path, progress: Progress) -> tuple[Descriptor, str]:
    """Returns the descriptor of `target`, and the digest of the tar in it."""
    members = _members(layer)
    total, level = sum(member.size for member in members), _LEVEL if layer.is_compressed else 0
    with target.open("wb") as file, gzip.GzipFile("", "wb", level, file, mtime=0) as compressed:
        tar = _Hashing(compressed, lambda done: progress(min(done, total), total))
        contents = ((member, layer.files[member.name] if member.isreg() else None) for member in members)
        write_members(contents, cast("IO[bytes]", tar))
    blob = Descriptor(media_type=GZIP_LAYER, digest=file_digest(target), size=target.stat().st_size)
    return blob, f"sha256:{tar.digest.hexdigest()}"


@dataclass(frozen=True)
class Base:
    repository: Repository
    image: Image


def _history(image: Image) -> list[dict[str, Any]]:
    """Tools expect one history entry for each layer, but a base image may have none."""
    steps = list(image.config.history)
    is_whole = sum(not step.get("empty_layer") for step in steps) == len(image.layers)
    return steps if is_whole else [{"created": _CREATED, "comment": "base"} for _ in image.layers]


def _config(platform: str, settings: Mapping[str, Any], added: Sequence[tuple[str, str]], base: Image | None) -> bytes:
    """`added` has the title of each new layer, and the digest of its tar."""
    system, _, architecture = oci_platform(platform).partition("/")
    diff_ids = [*(base.config.rootfs.diff_ids if base else ()), *(diff_id for _, diff_id in added)]
    steps = [{"created": _CREATED, "created_by": f"variantkit export: {title}"} for title, _ in added]
    fields = {
        "created": _CREATED,
        "os": system,
        "architecture": architecture,
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": diff_ids},
        "history": [*(_history(base) if base else ()), *steps],
    }
    if base and base.config.variant:
        fields["variant"] = base.config.variant
    return canonical_json(fields)


def _copy_base(base: Base, repository: Repository, reporter: Reporter) -> list[Descriptor]:
    distinct = {layer.digest: layer for layer in base.image.layers}.values()
    in_parallel(lambda layer: copy_blob(base.repository, repository, layer, "the base", reporter), distinct)
    return [layer.model_copy(update={"media_type": LAYER_TYPES[layer.media_type]}) for layer in base.image.layers]


def _upload_layer(layer: Layer, repository: Repository, reporter: Reporter) -> tuple[Descriptor, str]:
    with scratch_directory(cache_directory() / "tmp") as scratch:
        with reporter.task(f"Compressing {layer.title}", "bytes") as progress:
            blob, diff_id = _compress(layer, scratch / "layer", progress)
        if not repository.has_blob(blob):
            with reporter.task(f"Copying {layer.title}", "bytes") as progress:
                repository.write_blob(blob, scratch / "layer", progress)
    return blob, diff_id


def write_image_blobs(  # noqa: PLR0913
    repository: Repository,
    platform: str,
    layers: Sequence[Layer],
    *,
    settings: Mapping[str, Any],
    base: Base | None,
    reporter: Reporter,
) -> Manifest:
    """Writes an image's layers and config, and returns the manifest for the caller to tag.

    `settings` are Entrypoint, Env, Labels and so on.
    """
    inherited = _copy_base(base, repository, reporter) if base else []
    written = in_parallel(lambda layer: _upload_layer(layer, repository, reporter), layers)
    added = [(layer.title, diff_id) for layer, (_, diff_id) in zip(layers, written, strict=True)]
    config = _config(platform, settings, added, base.image if base else None)
    return Manifest(
        config=repository.write_small_blob(config, IMAGE_CONFIG), layers=(*inherited, *(blob for blob, _ in written))
    )
