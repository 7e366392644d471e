"""Writes a part's files into a repository as reproducible tar+zstd layers."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import zstandard

from variantkit.archive import write_tar
from variantkit.config.settings import cache_directory
from variantkit.files import file_digest, scratch_directory
from variantkit.model.part import FileRecord, Part
from variantkit.oci import documents
from variantkit.oci.documents import Artifact, Descriptor, Manifest, PartConfig, as_note, part_tag
from variantkit.oci.repository import Repository

Files = Mapping[str, Path]
"""Where each file of a part lies now, by its path in an install."""

SMALLEST, QUICKEST = 19, 3
WINDOW_LOG = 25
"""Each layer being unpacked holds a window of this size in memory."""
_OWN_LAYER_BYTES = 64 << 20


def _layers(files: Files) -> list[list[str]]:
    """Large files get a layer each, so that they download and unpack side by side."""
    large = [path for path in sorted(files) if files[path].stat().st_size >= _OWN_LAYER_BYTES]
    rest = [path for path in sorted(files) if path not in large]
    return [*([path] for path in large), *([rest] if rest else [])]


def _compress(files: Files, paths: list[str], level: int, target: Path) -> None:
    # zstd's output does not depend on the number of workers, once there is one.
    parameters = zstandard.ZstdCompressionParameters.from_level(
        level, window_log=WINDOW_LOG, enable_ldm=True, threads=min(os.cpu_count() or 1, 8)
    )
    with target.open("wb") as file, zstandard.ZstdCompressor(compression_params=parameters).stream_writer(file) as out:
        write_tar(((files[path], path) for path in paths), out)


def _record(path: str, location: Path) -> FileRecord:
    status = location.stat()
    executable = bool(status.st_mode & stat.S_IXUSR)
    return FileRecord(path=path, size=status.st_size, digest=file_digest(location), executable=executable)


def pack_part(part: Part, files: Files, provenance: dict[str, Any], out: Repository, level: int) -> Artifact:
    layers, records = [], {}
    with scratch_directory(cache_directory() / "tmp") as scratch:
        for paths in _layers(files):
            _compress(files, paths, level, scratch / "layer")
            size = (scratch / "layer").stat().st_size
            layer = Descriptor(media_type=documents.LAYER, digest=file_digest(scratch / "layer"), size=size)
            out.write_blob(layer, scratch / "layer")
            layers.append(layer)
            records[layer.digest] = tuple(_record(path, files[path]) for path in paths)
    installed = sum(record.size for listed in records.values() for record in listed)
    part = part.model_copy(update={"download_bytes": sum(each.size for each in layers), "installed_bytes": installed})
    config = as_note(PartConfig(part=part, files=records, provenance=provenance)).encode()
    manifest = Manifest(
        artifact_type=documents.PART,
        config=out.write_small_blob(config, documents.PART_CONFIG),
        layers=tuple(layers),
        annotations={documents.PART_NOTE: as_note(part), documents.TITLE_NOTE: part.name},
    ).encode()
    out.write_manifest(manifest, documents.MANIFEST, part_tag(part.key))
    return Artifact(part, Descriptor.of(manifest, documents.MANIFEST))
