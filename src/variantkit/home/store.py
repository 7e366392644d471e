"""Unpacked layers, shared by all engines and versions. Installs hard-link their files from here."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from variantkit.archives.compression import ChunkReader, chunks_of, decompressed, read_exactly
from variantkit.archives.extraction import ArchiveError, extract, tar_entries
from variantkit.config.settings import cache_directory
from variantkit.errors import IntegrityError, VariantkitError
from variantkit.home.home import Home
from variantkit.model.install.record import StoredPart
from variantkit.model.release.part import FileRecord
from variantkit.model.target import TARGET_SYSTEMS, TargetSystem
from variantkit.net.parallel import in_parallel
from variantkit.oci.blobs import cached_path, drain, use_blob
from variantkit.oci.repository import Repository
from variantkit.oci.spec import Descriptor, Manifest
from variantkit.repo.artifacts import PartConfig
from variantkit.reporter import Reporter
from variantkit.system.files import file_digest, flush, move, scratch_directory
from variantkit.system.machine import SYSTEM

PartContents = tuple[Manifest, PartConfig]
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_SPARE_BYTES = 1 << 20


def layer_directory(home: Home, digest: str) -> Path:
    return home.store / digest.removeprefix("sha256:")


def damaged(root: Path, files: Sequence[FileRecord]) -> list[str]:
    def is_sound(file: FileRecord) -> bool:
        path = root / file.path
        runs = path.is_file() and (not file.executable or SYSTEM.is_executable(path))
        return runs and path.stat().st_size == file.size and file_digest(path) == file.digest

    return [file.path for file, sound in zip(files, in_parallel(is_sound, files), strict=True) if not sound]


def require_possible(paths: Iterable[str], system: TargetSystem) -> None:
    if fault := next(filter(None, map(system.file_names().fault, paths)), None):
        raise IntegrityError(f"A part was refused: {fault}.", "Tell whoever published it.")


def _existing_parent(path: Path) -> Path:
    return next(parent for parent in (path, *path.parents) if parent.exists())


def require_executable(path: Path, variable: str) -> None:
    if not SYSTEM.allows_executing(_existing_parent(path)):
        raise VariantkitError(f"{path} is on a file system mounted noexec.", f"Set {variable} to another place.")


def require_space(home: Home, unpacked: int, downloaded: int) -> None:
    on_device: dict[int, int] = {}
    for path, variable, size in (
        (home.root, "VARIANTKIT_HOME", unpacked),
        (cache_directory(), "VARIANTKIT_CACHE", downloaded),
    ):
        place = _existing_parent(path)
        needed = on_device[place.stat().st_dev] = on_device.get(place.stat().st_dev, _SPARE_BYTES) + size
        if size and (free := shutil.disk_usage(place).free) < needed:
            raise VariantkitError(
                f"Not enough space in {path}: {needed / 1e6:.0f} MB is needed and {free / 1e6:.0f} MB is free.",
                f"Run `variantkit gc`, or set {variable} to another disk.",
            )


def _zstd_only(layer: ChunkReader) -> ChunkReader:
    """`decompressed` takes other formats too, and xz has no limit on the memory that it asks for."""
    if read_exactly(len(_ZSTD_MAGIC), layer) != _ZSTD_MAGIC:
        raise ArchiveError("it does not decompress (it is not zstd)")
    return ChunkReader(chain([_ZSTD_MAGIC], chunks_of(layer)))


def _unpack(chunks: Iterator[bytes], files: Sequence[FileRecord], target: Path) -> None:
    try:
        tar = ChunkReader(decompressed(_zstd_only(ChunkReader(chunks))))
        # Twice the files leaves room for their directories.
        extract(tar_entries(tar), target, max_bytes=sum(file.size for file in files), max_entries=2 * len(files))
    except ArchiveError:
        drain(chunks)  # a wrong digest is the better explanation
        raise
    drain(chunks)
    found = {path.relative_to(target).as_posix(): path.stat().st_size for path in target.rglob("*") if path.is_file()}
    if found != {file.path: file.size for file in files}:
        raise IntegrityError("A layer does not hold the files that its part lists.", "Tell whoever published it.")
    for file in files:
        flush(target / file.path)


def _fetch_layer(home: Home, source: Repository, layer: Descriptor, stored: StoredPart, reporter: Reporter) -> None:
    final = layer_directory(home, layer.digest)

    def unpack(chunks: Iterator[bytes]) -> None:
        with scratch_directory(home.temporary) as scratch:
            _unpack(chunks, stored.layers[layer.digest], scratch)
            # File by file is safe: a layer is checked against its digests before each use. A sound file may be running.
            for path in damaged(final, stored.layers[layer.digest]):
                (final / path).parent.mkdir(parents=True, exist_ok=True)
                move(scratch / path, final / path)

    verb = "Unpacking" if _is_at_hand(source, layer) else "Fetching"
    with reporter.task(f"{verb} {stored.part.name}", "bytes") as progress:
        use_blob(source, layer, progress, unpack)


def _is_at_hand(source: Repository, layer: Descriptor) -> bool:
    return bool(source.blob_file(layer) or cached_path(layer).exists())


def download_size(home: Home, source: Repository, manifest: Manifest) -> int:
    """It assumes that the layers in the store are intact."""
    absent = (layer for layer in manifest.layers if not layer_directory(home, layer.digest).exists())
    return sum(layer.size for layer in absent if not _is_at_hand(source, layer))


def fetch(home: Home, source: Repository, contents: Sequence[PartContents], reporter: Reporter) -> list[StoredPart]:
    """Download, check and unpack in one pass, skipping layers that the store holds intact."""
    parts, missing = [], {}
    for manifest, config in contents:
        stored = StoredPart(part=config.part, layers=config.files)
        parts.append(stored)
        for system in (SYSTEM.target, TARGET_SYSTEMS.get(stored.part.platform.partition("/")[0], SYSTEM.target)):
            require_possible((file.path for file in stored.files), system)
        for layer in manifest.layers:
            if damaged(layer_directory(home, layer.digest), stored.layers[layer.digest]):
                missing[layer.digest] = (layer, stored)
    require_space(
        home,
        unpacked=sum(file.size for layer, stored in missing.values() for file in stored.layers[layer.digest]),
        downloaded=sum(layer.size for layer, _ in missing.values() if not _is_at_hand(source, layer)),
    )
    largest_first = sorted(missing.values(), key=lambda each: each[0].size, reverse=True)
    in_parallel(lambda each: _fetch_layer(home, source, each[0], each[1], reporter), largest_first)
    return parts
