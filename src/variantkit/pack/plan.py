"""The parts and the engine that binaries from elsewhere become. Pure."""

from collections.abc import Sequence

from variantkit.audit.tree import Tree
from variantkit.binaries.library_names import stem
from variantkit.config.project import Project
from variantkit.model.base import key_of
from variantkit.model.policy.variants import Variants
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import OWN_PROGRAMS, ModuleLaunch, Part, Requirements
from variantkit.pack.needed_files import NeededFiles
from variantkit.pack.sorting import BinaryGroup
from variantkit.parts.checks import PREBUILT


def _used(group: BinaryGroup, groups: Sequence[BinaryGroup]) -> list[BinaryGroup]:
    if group.kind == "core":
        return [each for each in groups if each.is_linked and not each.is_in_core]
    return [each for each in groups if each.kind == "runtime" and group.uses_vendor]


def _launch(group: BinaryGroup, groups: Sequence[BinaryGroup], variants: Variants) -> ModuleLaunch | None:
    """A core has that of a GPU module that it holds, so that run.sh can keep it idle."""
    held = (each for each in groups if each.is_in_core and group.kind == "core")
    module = next(held, group)
    if module.runtime is None:
        return None
    return variants.runtimes[module.runtime].launch(has_vendor_libraries=bool(_used(module, groups)))


def planned_part(
    group: BinaryGroup, groups: Sequence[BinaryGroup], kept: NeededFiles, family: str, variants: Variants
) -> Part:
    platform = kept.binaries[0].platform
    is_loaded = group.kind in ("cpu", "gpu") and not group.is_linked
    flags = variants.level_flags(platform, group.name) if is_loaded and group.kind == "cpu" else ()
    return Part(
        name=group.name,
        kind=group.kind,
        platform=platform,
        key=key_of(family, group.name),
        family=None if group.kind == "runtime" else family,
        runtime=group.runtime,
        generation=group.generation,
        targets=group.targets,
        launch=_launch(group, groups, variants),
        module=kept.names_of(group.binaries[0])[0] if is_loaded else None,
        uses=tuple(key_of(family, each.name) for each in _used(group, groups)),
        toolchain=PREBUILT,
        requires=Requirements(cpu_flags=flags),
    )


def named_engine(text: str, project: Project) -> Engine:
    """As its recipe has it, if there is one. The recipe's version describes its own source, not these binaries."""
    name, release = project.engine_and_version(text)
    version, _, revision = (release or "0").partition("-")
    own = {"name": name, "version": version, "revision": max(1, int(revision or 1)), "foreign": True}
    known = Engine.of(project.recipe(name)).model_dump() if name in project.engines() else {"programs": ()}
    return Engine.model_validate(known | own)


def _holds(engine: str, tree: Tree, project: Project) -> bool:
    recipe = project.recipe(engine)
    names = {*recipe.programs, *(f"lib{target}" for target in (recipe.library.targets if recipe.library else ()))}
    return any(stem(binary.name) in names for binary in tree.binaries)


def other_engine_in(tree: Tree, engine: str, project: Project) -> str | None:
    """The one whose binaries these are, if they were named as another of the project's."""
    if engine not in project.engines() or _holds(engine, tree, project):
        return None
    return next((name for name in project.engines() if _holds(name, tree, project)), None)


def with_programs_of(tree: Tree, engine: Engine) -> Engine:
    found = [binary for binary in tree.binaries if binary.is_program and binary.name not in OWN_PROGRAMS]
    # run.sh starts the first, which a helper should not be.
    found.sort(key=lambda program: (not any(each.is_ggml for each in tree.closure(program)), program.name))
    present = [program.name for program in found]
    programs = tuple(dict.fromkeys([*(name for name in engine.programs if name in present), *present]))
    update = {
        "programs": programs,
        "localai": engine.localai if engine.localai and engine.localai.program in programs else None,
        "example": engine.example if programs[:1] == engine.programs[:1] else None,
        "inference": engine.inference if engine.inference and engine.inference.program in programs else None,
    }
    return Engine.model_validate(engine.model_dump() | update)
