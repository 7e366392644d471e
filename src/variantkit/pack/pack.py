"""`variantkit pack`: reads binaries that were built elsewhere, plans their parts, then audits and packs those."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from variantkit.audit.inputs import opened
from variantkit.audit.tree import Tree
from variantkit.binaries.library_names import stem
from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.host.detect import detect
from variantkit.model.base import key_of
from variantkit.model.install.preferences import Preferences
from variantkit.model.policy.variants import Variants
from variantkit.model.release.engine import Engine
from variantkit.oci.layout import Layout
from variantkit.pack.inputs import PackInput, fetch_dependencies, label_of, read_package, require_matches
from variantkit.pack.loader import PrebuiltLoader
from variantkit.pack.packing import Packing
from variantkit.pack.plan import PackPlan
from variantkit.pack.stated_version import stated_version
from variantkit.parts.layers import BALANCED, QUICKEST, SMALLEST
from variantkit.parts.packer import Packer, UnpackedPart, add_to_release
from variantkit.repo.index import Release
from variantkit.repo.tagging import require_own_tags
from variantkit.reporter import Reporter
from variantkit.select import Selector, UnfitError
from variantkit.system.files import file_digest, scratch_directory

_LARGE_BYTES = 256 << 20
"""The smallest compression of more than this would take many minutes."""


@dataclass(frozen=True)
class PackOptions:
    engine: str
    """`ENGINE[@VERSION]`."""
    paths: Sequence[str | Path]
    host_libraries: tuple[str, ...] = ()
    quick: bool = False
    exclude: tuple[str, ...] = ()
    with_dependencies: bool = True


@dataclass(frozen=True)
class Packed:
    release: Release
    left_out: dict[str, str]
    """The reason, by the path of each binary or excluded file."""


def _named_engine(name: str, release: str | None, project: Project) -> Engine:
    """Takes all but the version from the engine's recipe, if it has one. That version is of another source."""
    version, _, revision = (release or "0").partition("-")
    own = {"name": name, "version": version, "revision": max(1, int(revision or 1)), "foreign": True}
    known = Engine.of(project.recipe(name)).model_dump() if name in project.engines() else {"programs": ()}
    return Engine.model_validate(known | own)


def _libraries_of(engine: str, project: Project) -> tuple[str, ...]:
    library = project.recipe(engine).library if engine in project.engines() else None
    return library.targets[:1] if library else (engine,)


def _has_binaries_of(engine: str, tree: Tree, project: Project) -> bool:
    recipe = project.recipe(engine)
    names = {*recipe.programs, *(f"lib{target}" for target in (recipe.library.targets if recipe.library else ()))}
    return any(stem(binary.name) in names for binary in tree.binaries)


def _other_engine_in(tree: Tree, engine: str, project: Project) -> str | None:
    """Returns the engine that these binaries belong to, if the user named a different one."""
    if engine not in project.engines() or _has_binaries_of(engine, tree, project):
        return None
    return next((name for name in project.engines() if _has_binaries_of(name, tree, project)), None)


def _warn_if_unfit(release: Release, variants: Variants, reporter: Reporter) -> None:
    """The release may be meant for other hosts, so this is only a warning."""
    try:
        Selector(release.engine.name, detect(variants=variants), release.parts, variants, Preferences()).select()
    except UnfitError as error:
        reporter.warn(f"It is packed for other hosts, and will not install on this one. {error.message}")


def _report(plan: PackPlan, project: Project, reporter: Reporter) -> None:
    if obstacle := PrebuiltLoader.of_wheel().obstacle(plan.tree.binaries):
        reporter.warn(f"`install` and `export` will refuse these binaries, which cannot be tested: {obstacle}.")
    if other := _other_engine_in(plan.tree, plan.engine.name, project):
        reporter.warn(f"These are {other}'s binaries. Installed as {plan.engine.name}, they replace that engine.")
    for line in plan.left_out_lines():
        reporter.note(line)


def _compression(parts: Sequence[UnpackedPart]) -> int:
    total = sum(file.stat().st_size for part in parts for file in part.files.values())
    return SMALLEST if total < _LARGE_BYTES else BALANCED


def pack(options: PackOptions, project: Project, out: Layout, reporter: Reporter) -> Packed:
    (name, version), variants = project.engine_and_version(options.engine), project.variants
    out.require_writable()
    temporary = cache_directory() / "tmp"
    with scratch_directory(temporary) as scratch, ExitStack() as open_inputs:
        roots = [open_inputs.enter_context(opened(path, temporary, reporter)) for path in options.paths]
        inputs = [PackInput(root, label_of(path)) for root, path in zip(roots, options.paths, strict=True)]
        if options.with_dependencies:
            inputs += fetch_dependencies(inputs, scratch / "dependencies", reporter)
        package = read_package(inputs, options.exclude, variants.pack, reporter)
        require_matches(options.exclude, package)
        version = version or stated_version(package, _libraries_of(name, project), [each.label for each in inputs])
        engine = _named_engine(name, version, project)
        require_own_tags(out, engine)

        packing = Packing(package, variants, options.host_libraries, scratch, reporter)
        plan = packing.plan(engine)
        _report(plan, project, reporter)

        contents = map(packing.files, plan.parts)
        family = key_of(name, [sorted((path, file_digest(file)) for path, file in each.items()) for each in contents])
        unpacked = packing.unpacked(plan, {part.name: plan.part(part, family) for part in plan.parts})
        artifacts = Packer(out, QUICKEST if options.quick else _compression(unpacked), reporter).pack(unpacked)
    release = add_to_release(out, plan.engine, family, artifacts)
    _warn_if_unfit(release, variants, reporter)
    return Packed(release, dict(plan.left_out))
