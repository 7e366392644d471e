"""Writes a part's files into a repository as reproducible tar+zstd layers."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import zstandard
from pydantic import ValidationError

from variantkit.archives.extraction import write_tar
from variantkit.config.settings import cache_directory
from variantkit.errors import InputError
from variantkit.model.release.part import MAX_FILES, FileRecord, Part
from variantkit.model.release.tags import part_tag
from variantkit.oci.repository import Repository
from variantkit.oci.spec import (
    LAYER,
    MANIFEST,
    MAX_DOCUMENT_BYTES,
    MAX_ENTRIES,
    TITLE_ANNOTATION,
    Descriptor,
    Manifest,
    compact_json,
)
from variantkit.repo.artifacts import MAX_CONFIG_BYTES, PART, PART_ANNOTATION, PART_CONFIG, Artifact, PartConfig
from variantkit.system.files import file_digest, scratch_directory

Files = Mapping[str, Path]
"""The location on disk of each file of a part, by its path in an install."""

SMALLEST, BALANCED, QUICKEST = 19, 10, 3
WINDOW_LOG = 25
"""Each layer being unpacked holds a window of this size in memory."""
_OWN_LAYER_BYTES = 64 << 20


def _group_into_layers(files: Files) -> list[list[str]]:
    """Large files get a layer each, so that they download and unpack side by side."""
    large = [path for path in sorted(files) if files[path].stat().st_size >= _OWN_LAYER_BYTES]
    rest = sorted(files.keys() - large)
    return [*([path] for path in large), *([rest] if rest else [])]


def _compress(files: Files, paths: list[str], level: int, target: Path) -> None:
    # zstd gives the same output for any number of worker threads, as long as there is at least one.
    parameters = zstandard.ZstdCompressionParameters.from_level(
        level, window_log=WINDOW_LOG, enable_ldm=True, threads=min(os.cpu_count() or 1, 8)
    )
    with target.open("wb") as file, zstandard.ZstdCompressor(compression_params=parameters).stream_writer(file) as out:
        write_tar(((files[path], path) for path in paths), out)


def _record(path: str, location: Path) -> FileRecord:
    status = location.stat()
    executable = bool(status.st_mode & stat.S_IXUSR)
    try:
        return FileRecord(path=path, size=status.st_size, digest=file_digest(location), executable=executable)
    except ValidationError:
        raise InputError(f"A part cannot hold a file named {path!a}.", "Give it a printable name.") from None


def _require_within(part: Part, what: str, amount: int, limit: int) -> None:
    if amount > limit:
        raise InputError(
            f"The part {part.name} would have {amount:,} {what}, and `install` reads at most {limit:,}.",
            "Leave out what the engine does not need.",
        )


def _describe(
    part: Part, records: dict[Descriptor, tuple[FileRecord, ...]], provenance: dict[str, Any]
) -> tuple[Part, bytes, bytes]:
    """Returns the part with its sizes filled in, its config and its manifest."""
    installed = sum(record.size for listed in records.values() for record in listed)
    part = part.model_copy(update={"download_bytes": sum(each.size for each in records), "installed_bytes": installed})
    by_digest = {layer.digest: listed for layer, listed in records.items()}
    config = compact_json(PartConfig(part=part, files=by_digest, provenance=provenance)).encode()
    manifest = Manifest(
        artifact_type=PART,
        config=Descriptor.of(config, PART_CONFIG),
        layers=tuple(records),
        annotations={PART_ANNOTATION: compact_json(part), TITLE_ANNOTATION: part.name},
    ).encode()
    _require_within(part, "bytes of config", len(config), MAX_CONFIG_BYTES)
    _require_within(part, "bytes of manifest", len(manifest), MAX_DOCUMENT_BYTES)
    return part, config, manifest


def pack_part(part: Part, files: Files, provenance: dict[str, Any], out: Repository, level: int) -> Artifact:
    """Writes nothing to `out` until the whole part is known to be within the readers' limits."""
    _require_within(part, "files", len(files), MAX_FILES)
    groups = _group_into_layers(files)
    _require_within(part, "layers", len(groups), MAX_ENTRIES)
    records, archives = {}, {}
    with scratch_directory(cache_directory() / "tmp") as scratch:
        for number, paths in enumerate(groups):
            listed = tuple(_record(path, files[path]) for path in paths)
            archive = scratch / str(number)
            _compress(files, paths, level, archive)
            layer = Descriptor(media_type=LAYER, digest=file_digest(archive), size=archive.stat().st_size)
            records[layer], archives[layer] = listed, archive
        part, config, manifest = _describe(part, records, provenance)
        for layer, archive in archives.items():
            out.write_blob(layer, archive)
    out.write_small_blob(config, PART_CONFIG, MAX_CONFIG_BYTES)
    out.write_manifest(manifest, MANIFEST, part_tag(part.key))
    return Artifact(part, Descriptor.of(manifest, MANIFEST))
