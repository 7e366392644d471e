"""What `publish` refuses, and what it warns of."""

from collections.abc import Sequence

from variantkit.errors import InputError, IntegrityError
from variantkit.model.install.settings import Trust
from variantkit.model.policy.toolchain import HOST_TOOLCHAIN
from variantkit.model.recipe.recipe import Recipe
from variantkit.model.recipe.tables import ANY_PLATFORM
from variantkit.model.release.part import Part
from variantkit.oci.copying import Copy
from variantkit.oci.repository import Repository
from variantkit.repo.documents import Release
from variantkit.repo.notices import find_yank
from variantkit.repo.tagging import require_own_tags, require_unpublished
from variantkit.reporter import Reporter


def check_whole(release: Release) -> None:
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


def _stands_for(part: Part, planned: Part) -> bool:
    """Another toolchain gives another key, so its part counts if it has the recipe's source and options."""
    if part.toolchain == planned.toolchain:
        return part.key == planned.key
    return (part.label, part.family) == (planned.label, planned.family)


def absent_parts(release: Release, planned: Sequence[Part]) -> list[str]:
    """The labels of the matrix's parts that the release lacks."""
    by_label = {part.label: part for part in release.parts}
    modules = [part for part in planned if part.kind != "runtime"]
    return [each.label for each in modules if each.label not in by_label or not _stands_for(by_label[each.label], each)]


def is_of_recipe(release: Release, planned: Sequence[Part]) -> bool:
    return {part.family for part in release.parts} <= {None, *(part.family for part in planned)}


def _shortfall(release: Release, planned: list[Part]) -> tuple[str, str] | None:
    """Why it is not the recipe's whole release, and how to make it so."""
    engine = release.engine
    if not planned:
        unknown = f"There is no recipe for {engine.name}, so nothing says whether {engine.tag} is whole."
        return None if engine.foreign else (unknown, "Name its project with --project DIR")
    if not is_of_recipe(release, planned):
        message = f"{engine.tag} was not built from the recipe's source, patches and options, as they are now."
        return message, "Put that source in the recipe and build again"
    if absent := absent_parts(release, planned):
        remedy = "Build them with the matrix's toolchain, or narrow [matrix] in variants.toml and pass --project DIR"
        return f"Absent from this release: {', '.join(absent)}.", remedy
    return None


def require_rebuilt(offered: Release, source: Repository, recipe: Recipe) -> None:
    """Another toolchain's part has a key that no plan foresees, so the recipe that it records is asked."""
    for artifact in (each for each in offered.artifacts if each.part.kind != "runtime"):
        part = artifact.part
        names = [name for name in (part.name, f"{part.platform}/{part.name}") if name in recipe.rebuilds]
        built_by = source.contents(artifact)[1].provenance.get("recipe") if names else None
        if built_by and any(built_by.get("rebuilds", {}).get(name) != recipe.rebuilds[name] for name in names):
            raise InputError(f"{part.label} was built before [rebuilds] named it.", "Build it again, then publish.")


def check_release(
    release: Release, planned: list[Part], destination: Repository, reporter: Reporter, *, allow_partial: bool
) -> None:
    shortfall = _shortfall(release, planned)
    if shortfall and not allow_partial:
        message, remedy = shortfall
        raise InputError(message, f"{remedy}. --allow-partial publishes it as it is.")
    check_whole(release)
    engine = release.engine
    require_own_tags(destination, engine)
    require_unpublished(destination, release)
    if notice := find_yank(destination, engine.name, engine.release, Trust()):
        message = f"{engine.tag} is yanked from {destination.reference}: {notice.reason}"
        if notice.digest != release.digest:
            raise InputError(message, "Raise `revision` in the recipe.")
        reporter.warn(message)
    if shortfall:
        reporter.warn(shortfall[0])


def check_copies(copies: Sequence[Copy], offered: Release, destination: Repository, reporter: Reporter) -> None:
    obtainable = offered.manifest_digests
    for copy in copies:
        part = copy.entry.part
        if copy.entry.digest not in obtainable:
            raise IntegrityError(
                f"{destination.reference} has lost some of {copy.entry.label}; the source's copy has other bytes.",
                f"Publish from the build that made it, or delete the tag {copy.tag} there and raise `revision`.",
            )
        if isinstance(part, Part) and part.toolchain in (HOST_TOOLCHAIN, "foreign"):
            floors = {name: getattr(part.requires, name) for name in ("glibc", "libstdcxx", "macos")}
            needs = ", ".join(f"{name} {version}" for name, version in floors.items() if version)
            reporter.warn(
                f"{part.label} was not built with a portable toolchain{f'; hosts need {needs}' if needs else ''}."
            )
