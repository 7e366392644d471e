"""`variantkit publish`: parts, then the index and its signature, then the tags that users follow."""

from collections.abc import Sequence
from dataclasses import dataclass

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.events import Reporter
from variantkit.model.part import Engine, Part
from variantkit.model.settings import Trust
from variantkit.model.toolchain import HOST_TOOLCHAIN
from variantkit.oci.blobs import copy_parts, in_parallel
from variantkit.oci.documents import INDEX, Artifact, Release
from variantkit.oci.repository import Repository
from variantkit.oci.resolve import resolve, write_release
from variantkit.oci.signatures import Signer, read_bundles, write_bundle
from variantkit.release.matrix import release_parts


@dataclass(frozen=True)
class Publication:
    engine: str
    toolchain: str
    """Whose matrix a whole release must cover."""
    assemble: bool = False
    """Take the matrix's parts by their keys, not from a release that the source holds."""
    parts_only: bool = False
    allow_partial: bool = False
    dry_run: bool = False
    signer: Signer | None = None


@dataclass(frozen=True)
class Published:
    tag: str
    digest: str | None
    copied: list[str]
    absent: list[str]
    changed: bool


def check_whole(parts: Sequence[Part]) -> None:
    """Every module must have its core, and every runtime part that it uses."""
    cores = {part.platform: part for part in parts if part.kind == "core"}
    keys = {part.key for part in parts}
    faults = [] if cores else ["there is no core"]
    if len({core.family for core in cores.values()}) > 1 or len(cores) < sum(part.kind == "core" for part in parts):
        faults.append("its cores come from different sources or options")
    for part in (part for part in parts if part.kind != "runtime"):
        if part.platform not in cores or cores[part.platform].family != part.family:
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


def _gather(
    order: Publication, project: Project, source: Repository, planned: list[Part]
) -> tuple[Engine, list[Artifact]]:
    if not order.assemble:
        release = resolve(source, order.engine, None, Trust()).held
        return release.engine, list(release.artifacts)
    found = in_parallel(source.find_part, [part.key for part in planned], workers=8)
    artifacts = [artifact for artifact in found if artifact]
    # Under --allow-partial, a module goes only with its core and runtime, and a runtime only with a module.
    keys = {each.part.key for each in artifacts}
    platforms = {each.part.platform for each in artifacts if each.part.kind == "core"}
    kept = [each for each in artifacts if each.part.platform in platforms and keys.issuperset(each.part.uses)]
    used = {key for each in kept for key in each.part.uses}
    return Engine.of(project.recipe(order.engine)), [
        each for each in kept if each.part.kind != "runtime" or each.part.key in used
    ]


def publish(
    order: Publication, project: Project, source: Repository, destination: Repository, reporter: Reporter
) -> Published:
    needs_matrix = order.assemble or not order.parts_only
    planned = [each.part for each in release_parts(project, order.engine, order.toolchain)] if needs_matrix else []
    engine, offered = _gather(order, project, source, planned)
    # A part's tag never moves either: where the destination has the key, its copy stands.
    present = in_parallel(destination.find_part, [each.part.key for each in offered], workers=8)
    new = [own for own, there in zip(offered, present, strict=True) if there is None]
    release = Release.assemble(engine, [there or own for own, there in zip(offered, present, strict=True)])
    labels = {part.label for part in release.parts}
    absent = [part.label for part in planned if part.label not in labels and part.kind != "runtime"]
    if not order.parts_only:
        _check(order, release, absent, destination, reporter)
    for part in (each.part for each in new if each.part.toolchain in (HOST_TOOLCHAIN, "foreign")):
        needs = ", ".join(
            f"{name} {version}" for name in ("glibc", "libstdcxx", "macos") if (version := getattr(part.requires, name))
        )
        reporter.warn(
            f"{part.label} was not built with a portable toolchain{f'; hosts need {needs}' if needs else ''}."
        )

    signer = None if order.parts_only else order.signer
    must_sign = signer is not None and not signer.has_signed(release.content, read_bundles(destination, release.digest))
    is_new = not order.parts_only and destination.find_manifest(engine.tag) is None
    if not order.dry_run:
        bundle = signer.sign(release.content) if signer and must_sign else None
        copy_parts(source, destination, new, reporter)
        if is_new:
            # Under a tag of its own first, so that it is signed before any user can find it.
            destination.write_manifest(release.content, INDEX, f"release-{release.digest[7:39]}")
        if bundle:
            write_bundle(destination, release.content, bundle)
        if not order.parts_only:
            write_release(destination, release)
    digest = None if order.parts_only else release.digest
    return Published(engine.tag, digest, [each.part.label for each in new], absent, bool(new) or is_new or must_sign)


def _check(
    order: Publication, release: Release, absent: list[str], destination: Repository, reporter: Reporter
) -> None:
    if absent and not order.allow_partial:
        raise InputError(
            f"The release lacks {len(absent)} parts of the matrix: {', '.join(absent)}.",
            "Build them, narrow [matrix] in variants.toml, or pass --allow-partial.",
        )
    check_whole(release.parts)
    if destination.find_manifest(release.engine.tag) not in (None, release.content):
        raise InputError(
            f"{release.engine.tag} is already published with other contents, and a version tag never moves.",
            "Raise `revision` in the recipe.",
        )
    if absent:
        reporter.warn(f"Absent from this release: {', '.join(absent)}.")
