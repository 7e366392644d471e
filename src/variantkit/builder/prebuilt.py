"""`variantkit pack`: binaries built elsewhere, through the same audit and packer as a recipe's."""

import re
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from variantkit.audit.links import Linker
from variantkit.audit.tree import Tree, files_under, read_files
from variantkit.builder.gate import PREBUILT, Gate
from variantkit.builder.native import additions_for
from variantkit.builder.packer import Packer, UnpackedPart
from variantkit.builder.releases import add_to_release
from variantkit.builder.sorting import BinaryGroup, Sorter
from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.errors import InputError, recordable
from variantkit.events import Reporter
from variantkit.files import file_digest, scratch_directory
from variantkit.host.machine import own_platform
from variantkit.inputs import opened
from variantkit.model.base import key_of
from variantkit.model.engine import Engine
from variantkit.model.part import OWN_PROGRAMS, SELFTEST, Part, Requirements
from variantkit.model.variants import Variants
from variantkit.oci.documents import Release
from variantkit.oci.layout import Layout
from variantkit.oci.packing import QUICKEST, SMALLEST
from variantkit.oci.tagging import require_own_tags
from variantkit.processes import run
from variantkit.runtimes import all_rules

_LICENSE = re.compile(r"(?i)(^|/)(LICEN[CS]E|COPYING|NOTICE|EULA)[^/]*$")


@dataclass(frozen=True)
class PackOptions:
    engine: str
    """`ENGINE[@VERSION]`."""
    paths: Sequence[str | Path]
    host_libraries: tuple[str, ...] = ()
    quick: bool = False


def _gather(paths: Sequence[str | Path], open_inputs: ExitStack, reporter: Reporter) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in paths:
        root = open_inputs.enter_context(opened(path, cache_directory() / "tmp", reporter))
        files |= {name: file for file, name in (files_under(root) if root.is_dir() else [(root, root.name)])}
    return files


def _require_one_build(tree: Tree, variants: Variants) -> None:
    platforms = sorted({binary.platform for binary in tree.binaries})
    if len(platforms) != 1 or platforms[0] not in variants.platforms or tree.unreadable:
        damaged = ", ".join(f"{path} is damaged" for path in tree.unreadable)
        found = damaged or f"found: {', '.join(platforms) or 'none'}"
        raise InputError(f"pack needs sound binaries of one supported platform ({found}).", "Check the paths.")
    name, count = Counter(binary.name for binary in tree.binaries).most_common(1)[0]
    if count > 1:
        raise InputError(f"There are two different files named {name}.", "Pack one build at a time.")


def _compile_self_test(tree: Tree, files: dict[str, Path], variants: Variants, output: Path) -> bool:
    """Against the binaries' own ggml, with the loader inside it."""
    ggml = [files[each.path] for each in tree.binaries if re.match(r"libggml(-base)?\.", each.name)]
    platform, compiler, core = tree.binaries[0].platform, shutil.which("cc"), additions_for("core")
    if not ggml or platform != own_platform() or not compiler:
        return False
    sources = [*sorted(core.glob("selftest/*.c")), core / "cpu_features.c", *sorted(core.glob("loader/*.c"))]
    lax = ["-Wl,--allow-shlib-undefined"] if platform.startswith("linux/") else []
    flags = ["-O2", "-DVARIANTKIT_WITHOUT_GGML_HEADERS", *variants.platforms[platform].cflags, *lax]
    return run([compiler, *flags, *sources, *ggml, "-lm", "-ldl", "-pthread", "-o", output]).ok


def _files_of(group: BinaryGroup, sorter: Sorter, files: dict[str, Path], scratch: Path) -> dict[str, Path]:
    own = {f"lib/{sorter.name_of(binary)}": files[binary.path] for binary in group.binaries}
    for program in (binary for binary in group.binaries if binary.is_program):
        # Wheels and zips often lose the mode.
        copy = Path(shutil.copyfile(files[program.path], scratch / f"program-{program.name}"))
        copy.chmod(0o755)
        own[f"lib/{program.name}"] = copy
    for rules in all_rules(sorter.variants):
        if group.kind == ("core" if rules.data_is_code else "runtime"):
            places = ((rules.data_path(path), file) for path, file in files.items())
            own |= {place: file for place, file in places if place}
    if group.kind == "core":
        own |= {f"licenses/{path}": file for path, file in files.items() if _LICENSE.search(path)}
    return {recordable(path): file for path, file in own.items()}


def _planned(group: BinaryGroup, groups: Sequence[BinaryGroup], family: str, variants: Variants) -> Part:
    platform = group.binaries[0].platform if group.binaries else groups[0].binaries[0].platform
    is_loaded = group.kind in ("cpu", "gpu") and not group.is_linked
    used = []
    if group.kind == "gpu":
        used = [each for each in groups if each.kind == "runtime"]
    elif group.kind == "core":
        used = [each for each in groups if each.is_linked]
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
        launch=variants.runtimes[group.runtime].launch(has_vendor_libraries=bool(used)) if group.runtime else None,
        module=group.binaries[0].name if is_loaded else None,
        uses=tuple(key_of(family, each.name) for each in used),
        toolchain=PREBUILT,
        requires=Requirements(cpu_flags=flags),
    )


def _engine(text: str, project: Project) -> Engine:
    """As its recipe has it, if there is one. The recipe's version describes its own source, not these binaries."""
    name, release = project.engine_and_version(text)
    version, _, revision = (release or "0").partition("-")
    own = {"name": name, "version": version, "revision": max(1, int(revision or 1)), "foreign": True}
    known = Engine.of(project.recipe(name)).model_dump() if name in project.engines() else {"programs": ()}
    return Engine.model_validate(known | own)


def _with_programs_of(tree: Tree, engine: Engine) -> Engine:
    present = sorted(binary.name for binary in tree.binaries if binary.is_program and binary.name not in OWN_PROGRAMS)
    programs = tuple(dict.fromkeys([*(name for name in engine.programs if name in present), *present]))
    update = {
        "programs": programs,
        "localai": engine.localai if engine.localai and engine.localai.program in programs else None,
        "example": engine.example if programs[:1] == engine.programs[:1] else None,
        "inference": engine.inference if engine.inference and engine.inference.program in programs else None,
    }
    return Engine.model_validate(engine.model_dump() | update)


def pack(options: PackOptions, project: Project, out: Layout, reporter: Reporter) -> Release:
    engine, variants = _engine(options.engine, project), project.variants
    out.require_writable()
    require_own_tags(out, engine)
    with scratch_directory(cache_directory() / "tmp") as scratch, ExitStack() as open_inputs:
        files = _gather(options.paths, open_inputs, reporter)
        tree = read_files(((file, name) for name, file in files.items()), reporter)
        _require_one_build(tree, variants)
        if _compile_self_test(tree, files, variants, scratch / SELFTEST):
            files[SELFTEST] = scratch / SELFTEST
            tree.add(read_files([(files[SELFTEST], SELFTEST)]).binaries[0])
        else:
            reporter.warn("The self-test could not be compiled for these binaries here, so installs cannot prove them.")
        # The host's own C and C++ runtimes are used, whatever the tree bundles.
        tree.libraries = {
            name: each for name, each in tree.libraries.items() if not variants.audit.comes_from_host(name)
        }
        family = key_of(engine.name, sorted(file_digest(files[binary.path]) for binary in tree.binaries))
        sorter, linker = Sorter(tree, variants), Linker(tree, [], variants.audit)
        groups, unpacked = sorter.groups(), []
        for group in groups:
            part = _planned(group, groups, family, variants)
            gate = Gate(part, group.binaries, tree, linker, variants, host_libraries=options.host_libraries)
            unpacked.append(UnpackedPart(gate, _files_of(group, sorter, files, scratch)))
        artifacts = Packer(out, QUICKEST if options.quick else SMALLEST, reporter).pack(unpacked)
    return add_to_release(out, _with_programs_of(tree, engine), family, artifacts)
