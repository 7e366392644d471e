"""What `publish` refuses, and what it warns of."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, cast

import zstandard

from variantkit.archives.compression import ChunkReader
from variantkit.archives.extraction import ArchiveError, tar_entries
from variantkit.errors import InputError, IntegrityError
from variantkit.model.install.settings import Trust
from variantkit.model.policy.toolchain import HOST_TOOLCHAIN
from variantkit.model.recipe.recipe import Recipe
from variantkit.model.recipe.tables import ANY_PLATFORM
from variantkit.model.release.part import FileRecord, Part
from variantkit.net.parallel import in_parallel
from variantkit.oci.blobs import drain, verified_with_progress
from variantkit.oci.graph import Graph
from variantkit.oci.repository import Repository
from variantkit.repo.artifacts import Artifact, IndexEntry, read_part
from variantkit.repo.copying import Copy
from variantkit.repo.index import Release
from variantkit.repo.status import find_yank
from variantkit.repo.tagging import require_own_tags, require_unpublished
from variantkit.reporter import Reporter
from variantkit.system.files import CHUNK


def _check_consistent(release: Release) -> None:
    """Every module must have its core, and every runtime part that it uses."""
    parts = release.parts
    cores = {part.platform: part for part in parts if part.kind == "core"}
    keys = release.keys
    faults = [] if cores else ["there is no core"]
    if len({core.family for core in cores.values()}) > 1 or len(cores) < sum(part.kind == "core" for part in parts):
        faults.append("its cores come from different sources or options")
    for part in (part for part in parts if part.kind != "runtime"):
        if not any(
            part.platform in (core.platform, ANY_PLATFORM) and part.family == core.family for core in cores.values()
        ):
            faults.append(f"{part.label} does not belong to a core of this release")
        if not keys.issuperset(part.uses):
            faults.append(f"{part.label} lacks its runtime part")
    with_levels = {part.platform for part in parts if part.kind == "cpu"}
    faults += [f"{platform} has no CPU level" for platform in cores.keys() - with_levels]
    if faults:
        raise InputError(
            "\n  ".join(["These parts do not make one release:", *faults]),
            "Build them all from one recipe. A matrix job publishes with --parts-only.",
        )


def _matches_plan(part: Part, planned: Part) -> bool:
    """A part from another toolchain has another key. It counts if it has the recipe's source and options."""
    if part.toolchain == planned.toolchain:
        return part.key == planned.key
    return (part.label, part.family) == (planned.label, planned.family)


def absent_parts(release: Release, planned: Sequence[Part]) -> list[str]:
    """The labels of the matrix's parts that the release lacks."""
    by_label = {part.label: part for part in release.parts}
    modules = [part for part in planned if part.kind != "runtime"]
    return [
        each.label for each in modules if each.label not in by_label or not _matches_plan(by_label[each.label], each)
    ]


def _is_from_recipe(release: Release, planned: Sequence[Part]) -> bool:
    return {part.family for part in release.parts} <= {None, *(part.family for part in planned)}


def _why_incomplete(release: Release, planned: list[Part]) -> tuple[str, str] | None:
    """Why this is not the recipe's whole release, and what to do about it."""
    engine = release.engine
    if not planned:
        unknown = f"There is no recipe for {engine.name}, so it is not known whether {engine.tag} has all its parts."
        return None if engine.foreign else (unknown, "Name its project with --project DIR")
    if not _is_from_recipe(release, planned):
        message = f"{engine.tag} was not built from the recipe's source, patches and options, as they are now."
        return message, "Put that source in the recipe and build again"
    if absent := absent_parts(release, planned):
        remedy = "Build them with the matrix's toolchain, or narrow [matrix] in variants.toml and pass --project DIR"
        return f"Absent from this release: {', '.join(absent)}.", remedy
    return None


def require_rebuilt(offered: Release, source: Repository, recipe: Recipe) -> None:
    """Refuses a part that was built before `[rebuilds]` named it.

    Its key cannot be predicted if another toolchain built it, so this checks the recipe that the part records.
    """
    for artifact in (each for each in offered.artifacts if each.part.kind != "runtime"):
        part = artifact.part
        names = [name for name in (part.name, f"{part.platform}/{part.name}") if name in recipe.rebuilds]
        built_by = read_part(source, artifact)[1].provenance.get("recipe") if names else None
        if built_by and any(built_by.get("rebuilds", {}).get(name) != recipe.rebuilds[name] for name in names):
            raise InputError(f"{part.label} was built before [rebuilds] named it.", "Build it again, then publish.")


def check_release(
    release: Release, planned: list[Part], destination: Repository, reporter: Reporter, *, allow_partial: bool
) -> None:
    incomplete = _why_incomplete(release, planned)
    if incomplete and not allow_partial:
        message, remedy = incomplete
        raise InputError(message, f"{remedy}. --allow-partial publishes it as it is.")
    _check_consistent(release)
    engine = release.engine
    require_own_tags(destination, engine)
    require_unpublished(destination, release)
    if record := find_yank(destination, engine.name, engine.release, Trust()):
        message = f"{engine.tag} is yanked from {destination.reference}: {record.reason}"
        if record.digest != release.digest:
            raise InputError(message, "Raise `revision` in the recipe.")
        reporter.warn(message)
    if incomplete:
        reporter.warn(incomplete[0])


def check_copies(copies: Sequence[Copy], offered: Release, destination: Repository, reporter: Reporter) -> None:
    in_source = offered.manifest_digests
    for copy in copies:
        part = copy.entry.part
        if copy.entry.digest not in in_source:
            raise IntegrityError(
                f"{destination.reference} has lost some of {copy.entry.label}, and the source has another build of it.",
                f"Publish from the build that made it, or delete the tag {copy.tag} there and raise `revision`.",
            )
        if isinstance(part, Part) and part.toolchain in (HOST_TOOLCHAIN, "foreign"):
            floors = {name: getattr(part.requires, name) for name in ("glibc", "libstdcxx", "macos")}
            needs = ", ".join(f"{name} {version}" for name, version in floors.items() if version)
            reporter.warn(
                f"{part.label} was not built with a portable toolchain{f'; hosts need {needs}' if needs else ''}."
            )


def _has_exactly(chunks: Iterator[bytes], files: Sequence[FileRecord]) -> bool:
    """Whether the layer has these files and no others. Nothing is written to the disk."""
    unseen = {file.path: file for file in files}
    stream = zstandard.ZstdDecompressor().stream_reader(cast("IO[bytes]", ChunkReader(chunks)), read_across_frames=True)
    try:
        for entry in (each for each in tar_entries(stream) if each.kind != "directory"):
            file = unseen.pop(entry.name, None)
            if file is None or entry.content is None or entry.size != file.size:
                return False
            digest = hashlib.sha256()
            for start in range(0, file.size, CHUNK):
                digest.update(entry.content.read(min(CHUNK, file.size - start)))
            if f"sha256:{digest.hexdigest()}" != file.digest:
                return False
    except (zstandard.ZstdError, ArchiveError):
        return False
    return not unseen


def _files_by_layer(source: Repository, entry: IndexEntry) -> dict[str, tuple[FileRecord, ...]]:
    """Empty for a newer variantkit's entry or config. Only the digests of its blobs can be checked."""
    if isinstance(entry.part, Part):
        with suppress(InputError):
            return read_part(source, Artifact(entry.part, entry.manifest))[1].files
    return {}


def _check_entry(source: Repository, reporter: Reporter, entry: IndexEntry) -> None:
    layers = _files_by_layer(source, entry)
    for blob in Graph.read(source, entry.manifest).blobs.values():
        with reporter.task(f"Checking {entry.name}", "bytes") as progress:
            chunks = verified_with_progress(source.stream_blob(blob), blob, progress)
            is_as_listed = blob.digest not in layers or _has_exactly(chunks, layers[blob.digest])
            drain(chunks)
        if not is_as_listed:
            raise IntegrityError(
                f"{entry.label} in {source.reference} does not hold the files that it lists, so it will not be signed.",
                "Find out who wrote it there. To build it again under a new key, name it in the recipe's [rebuilds].",
            )


def check_contents(source: Repository, entries: Sequence[IndexEntry], reporter: Reporter) -> None:
    """Reads every blob before signing, because a signature vouches for all the bytes that the index leads to.

    Each entry must be the part that the index describes, and must hold exactly the files that it lists.
    """
    in_parallel(partial(_check_entry, source, reporter), entries)
