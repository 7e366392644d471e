"""`variantkit pack`: binaries built elsewhere, through the same audit and packer as a recipe's."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from variantkit.audit import needs
from variantkit.audit.inputs import opened
from variantkit.audit.linker import Linker
from variantkit.audit.tree import Tree, read_binaries, read_files
from variantkit.binaries.binary import UNNAMED, Binary
from variantkit.binaries.library_names import unhashed
from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.errors import CorruptError, InputError
from variantkit.host.detect import detect
from variantkit.model.base import key_of
from variantkit.model.install.preferences import Preferences
from variantkit.model.policy.variants import Variants
from variantkit.oci.layout import Layout
from variantkit.pack.conda_inputs import fetch_dependencies
from variantkit.pack.files import PartFiles
from variantkit.pack.inputs import Listing, PackInput, label_of, list_files
from variantkit.pack.libraries import fallbacks, require_libraries
from variantkit.pack.loader import PrebuiltLoader
from variantkit.pack.needed_files import NeededFiles, keep
from variantkit.pack.plan import named_engine, other_engine_in, planned_part, with_programs_of
from variantkit.pack.sorting import Sorter
from variantkit.pack.survey import platform_of_build, some_of
from variantkit.parts.checks import PartChecks
from variantkit.parts.layers import QUICKEST, SMALLEST
from variantkit.parts.packer import Packer, UnpackedPart, add_to_release
from variantkit.repo.index import Release
from variantkit.repo.tagging import require_own_tags
from variantkit.reporter import Reporter
from variantkit.select import Selector, UnfitError
from variantkit.system.files import file_digest, scratch_directory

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
    """Why, by the path of each binary or excluded file."""


def _read_code(binary: Binary, listing: Listing, variants: Variants) -> None:
    """Disassembly is slow, so only what is kept gets it."""
    if not binary.is_ggml and variants.audit.excuses_code(unhashed(binary.name), "", UNNAMED):
        return
    try:
        slices = read_binaries(listing.files[binary.path], binary.path)
    except CorruptError as error:
        raise InputError(f"{binary.path} is damaged: {error}.", "Download or build it again.") from None
    whole = next(each for each in slices if each.platform == binary.platform)
    binary.cpu, binary.code = whole.cpu, whole.code
    # OpenSSL, OpenMP and Go hold code for every CPU and choose among it. No host has all that it would add up to.
    if needs.cannot_tell(binary) and not needs.is_vendor(binary, variants):
        binary.cpu.uses.clear()


def _as_installed(
    kept: NeededFiles, spares: dict[str, Binary], listing: Listing, variants: Variants, reporter: Reporter
) -> Tree:
    tree = Tree(paths=list(listing.files))
    binaries = list(dict.fromkeys([*kept.binaries, *spares.values()]))
    with reporter.task("Reading their code") as progress:
        for done, binary in enumerate(binaries):
            progress(done, len(binaries))
            _read_code(binary, listing, variants)
            tree.add(binary, [*kept.names_of(binary), *(name for name in spares if spares[name] is binary)])
    return tree


def _left_out(whole: Tree, tree: Tree, kept: NeededFiles, listing: Listing) -> dict[str, str]:
    reasons = dict.fromkeys(listing.excluded, "excluded")
    carried = {binary.path for binary in tree.binaries}
    for binary in whole.binaries:
        if binary.path not in carried and binary.path not in listing.of_dependencies:
            reasons[binary.path] = kept.left_out.get(binary, "for another platform")
    return reasons


def _say_left_out(left_out: dict[str, str], reporter: Reporter) -> None:
    for reason in dict.fromkeys(left_out.values()):
        names = dict.fromkeys(path.rpartition("/")[2] for path in left_out if left_out[path] == reason)
        reporter.note(f"Left out ({reason}): {some_of(list(names))}")


def _warn_if_unfit(release: Release, variants: Variants, reporter: Reporter) -> None:
    """It may be meant for other hosts, so this is no error."""
    try:
        Selector(release.engine.name, detect(variants=variants), release.parts, variants, Preferences()).select()
    except UnfitError as error:
        reporter.warn(f"It is packed for other hosts, and will not install on this one. {error.message}")


def _unpacked_parts(tree: Tree, files: PartFiles, engine: str, host_libraries: tuple[str, ...]) -> list[UnpackedPart]:
    kept, variants = files.kept, files.variants
    groups = Sorter(tree, kept, variants).groups()
    runtimes = {group.runtime for group in groups if group.runtime}
    contents = [files.of(group, runtimes) for group in groups]
    family = key_of(engine, [sorted((path, file_digest(file)) for path, file in each.items()) for each in contents])
    linker, unpacked = Linker(tree, [], variants.audit), []
    for group, content in zip(groups, contents, strict=True):
        part = planned_part(group, groups, kept, family, variants)
        gate = PartChecks(part, group.binaries, tree, linker, variants, host_libraries=host_libraries)
        unpacked.append(UnpackedPart(gate, content))
    return unpacked


def _compression(parts: Sequence[UnpackedPart]) -> int:
    total = sum(file.stat().st_size for part in parts for file in part.files.values())
    return SMALLEST if total < _LARGE_BYTES else _LARGE_COMPRESSION


def pack(options: PackOptions, project: Project, out: Layout, reporter: Reporter) -> Packed:
    engine, variants = named_engine(options.engine, project), project.variants
    out.require_writable()
    require_own_tags(out, engine)
    temporary = cache_directory() / "tmp"
    with scratch_directory(temporary) as scratch, ExitStack() as open_inputs:
        roots = [open_inputs.enter_context(opened(path, temporary, reporter)) for path in options.paths]
        inputs = [PackInput(root, label_of(path)) for root, path in zip(roots, options.paths, strict=True)]
        if options.with_dependencies:
            inputs += fetch_dependencies(inputs, scratch / "dependencies", reporter)
        listing = list_files(inputs, options.exclude, variants.pack)
        whole = read_files(((file, path) for path, file in listing.files.items()), reporter, disassemble=False)
        offered = whole.only(platform_of_build(whole, listing, variants))
        kept = keep(offered, listing, variants, options.host_libraries)
        require_libraries(kept, variants)
        spares = fallbacks(kept, offered, variants)
        if obstacle := PrebuiltLoader.of_wheel().obstacle(kept.binaries):
            reporter.warn(f"`install` and `export` will refuse these binaries, which cannot be tested: {obstacle}.")
        tree = _as_installed(kept, spares, listing, variants, reporter)
        if other := other_engine_in(tree, engine.name, project):
            reporter.warn(f"These are {other}'s binaries. Installed as {engine.name}, they replace that engine.")
        left_out = _left_out(whole, tree, kept, listing)
        _say_left_out(left_out, reporter)
        files = PartFiles(inputs, listing, kept, spares, variants, scratch)
        unpacked = _unpacked_parts(tree, files, engine.name, (*options.host_libraries, *variants.pack.never_carried))
        artifacts = Packer(out, QUICKEST if options.quick else _compression(unpacked), reporter).pack(unpacked)
    family = unpacked[-1].checks.part.family or ""
    release = add_to_release(out, with_programs_of(tree, engine), family, artifacts)
    _warn_if_unfit(release, variants, reporter)
    return Packed(release, left_out)
