"""`variantkit pack`: reads binaries that were built elsewhere, plans their parts, then audits and packs those."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from variantkit.audit.inputs import opened
from variantkit.audit.linker import Linker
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
from variantkit.pack.inputs import PackInput, fetch_dependencies, label_of, read_code, read_package
from variantkit.pack.loader import PrebuiltLoader
from variantkit.pack.needed_files import NeededFiles, needed_files, require_libraries
from variantkit.pack.package import Package
from variantkit.pack.plan import PackPlan, PartPlan, plan_pack
from variantkit.parts.checks import PartChecks
from variantkit.parts.layers import QUICKEST, SMALLEST
from variantkit.parts.packer import Packer, UnpackedPart, add_to_release
from variantkit.repo.index import Release
from variantkit.repo.tagging import require_own_tags
from variantkit.reporter import Reporter
from variantkit.select import Selector, UnfitError
from variantkit.system.files import file_digest, scratch_directory
from variantkit.system.machine import SYSTEM, find_library, own_platform

_LARGE_BYTES = 256 << 20
_LARGE_COMPRESSION = 10  # zstd's smallest would take many minutes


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


def _named_engine(text: str, project: Project) -> Engine:
    """Takes all but the version from the engine's recipe, if it has one. That version is of another source."""
    name, release = project.engine_and_version(text)
    version, _, revision = (release or "0").partition("-")
    own = {"name": name, "version": version, "revision": max(1, int(revision or 1)), "foreign": True}
    known = Engine.of(project.recipe(name)).model_dump() if name in project.engines() else {"programs": ()}
    return Engine.model_validate(known | own)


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


def _local_copies(needed: NeededFiles) -> dict[str, Path]:
    """The copies that this machine has of the missing libraries."""
    is_native = needed.binaries[0].platform == own_platform()
    directories = SYSTEM.library_directories() if is_native else []
    return {name: file for name in needed.missing if (file := find_library(name, directories))}


def _plan(engine: Engine, package: Package, options: PackOptions, project: Project, reporter: Reporter) -> PackPlan:
    variants = project.variants
    needed = needed_files(package, variants, options.host_libraries)
    require_libraries(needed, variants, _local_copies(needed))
    if obstacle := PrebuiltLoader.of_wheel().obstacle(needed.binaries):
        reporter.warn(f"`install` and `export` will refuse these binaries, which cannot be tested: {obstacle}.")
    read_code(needed.with_fallbacks, package, variants, reporter)
    plan = plan_pack(engine, package, needed, variants)
    if other := _other_engine_in(plan.tree, engine.name, project):
        reporter.warn(f"These are {other}'s binaries. Installed as {engine.name}, they replace that engine.")
    for line in plan.left_out_lines():
        reporter.note(line)
    return plan


def _staged_files(part: PartPlan, package: Package, scratch: Path) -> dict[str, Path]:
    """Writes the part's texts, and executable copies of its programs: wheels and zips often lose the mode."""
    programs = {package.files[binary.path] for binary in part.binaries if binary.is_program}
    files = {}
    for number, (path, source) in enumerate(part.files.items()):
        staged = files[path] = scratch / f"{part.name}-{number}"
        if isinstance(source, str):
            staged.write_text(source, errors="replace")
        elif source in programs:
            shutil.copyfile(source, staged)
            staged.chmod(0o755)
        else:
            files[path] = source
    return files


def _compression(parts: Sequence[UnpackedPart]) -> int:
    total = sum(file.stat().st_size for part in parts for file in part.files.values())
    return SMALLEST if total < _LARGE_BYTES else _LARGE_COMPRESSION


def pack(options: PackOptions, project: Project, out: Layout, reporter: Reporter) -> Packed:
    engine, variants = _named_engine(options.engine, project), project.variants
    out.require_writable()
    require_own_tags(out, engine)
    temporary = cache_directory() / "tmp"
    with scratch_directory(temporary) as scratch, ExitStack() as open_inputs:
        roots = [open_inputs.enter_context(opened(path, temporary, reporter)) for path in options.paths]
        inputs = [PackInput(root, label_of(path)) for root, path in zip(roots, options.paths, strict=True)]
        if options.with_dependencies:
            inputs += fetch_dependencies(inputs, scratch / "dependencies", reporter)
        package = read_package(inputs, options.exclude, variants.pack, reporter)

        plan = _plan(engine, package, options, project, reporter)

        contents = [_staged_files(part, package, scratch) for part in plan.parts]
        digests = [sorted((path, file_digest(file)) for path, file in files.items()) for files in contents]
        family = key_of(engine.name, digests)
        linker, from_host = (
            Linker(plan.tree, [], variants.audit),
            (*options.host_libraries, *variants.pack.never_carried),
        )
        checks = (
            PartChecks(plan.part(part, family), part.binaries, plan.tree, linker, variants, host_libraries=from_host)
            for part in plan.parts
        )
        unpacked = list(map(UnpackedPart, checks, contents))
        artifacts = Packer(out, QUICKEST if options.quick else _compression(unpacked), reporter).pack(unpacked)
    release = add_to_release(out, plan.engine, family, artifacts)
    _warn_if_unfit(release, variants, reporter)
    return Packed(release, dict(plan.left_out))
