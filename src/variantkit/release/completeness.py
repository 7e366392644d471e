"""Whether some parts make a release, and the one that the recipe plans. Pure."""

from collections.abc import Sequence

from variantkit.errors import InputError
from variantkit.model.page import ANY_PLATFORM
from variantkit.model.part import Part
from variantkit.oci.documents import Release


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
