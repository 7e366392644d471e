"""`variantkit pack`: binaries built elsewhere, sorted into parts by what they hold."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.archive import extract
from variantkit.audit import needs
from variantkit.audit.binary import Binary
from variantkit.audit.links import Linker
from variantkit.audit.tree import Tree, files_under, read_files
from variantkit.builder.build import add_to_release
from variantkit.config.project import NATIVE_SOURCES
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, InputError, recordable
from variantkit.events import Reporter
from variantkit.files import file_digest, scratch_directory
from variantkit.host.machine import own_platform
from variantkit.model.base import key_of, version_key
from variantkit.model.gpu_code import architecture
from variantkit.model.part import SELFTEST, Engine, Kind, Part, Requirements
from variantkit.model.variants import Variants, matches_any
from variantkit.oci.documents import Release
from variantkit.oci.layout import Layout
from variantkit.oci.packing import QUICKEST, SMALLEST, pack_part
from variantkit.processes import run
from variantkit.unzip import zip_entries

_LICENSE = re.compile(r"(?i)(^|/)(LICEN[CS]E|COPYING|NOTICE|EULA)[^/]*$")
_MAX_TARGETS_IN_NAME = 4


@dataclass
class _Pile:
    """The files of one part."""

    name: str
    kind: Kind
    binaries: list[Binary]
    runtime: str | None = None
    is_linked: bool = False


@dataclass(frozen=True)
class _Sorter:
    tree: Tree
    variants: Variants

    def name_of(self, binary: Binary) -> str:
        """The name that the others link it by."""
        asked = (name.rpartition("/")[2] for each in self.tree.binaries for name in each.needed)
        return next((name for name in asked if self.tree.libraries.get(name) is binary), binary.name)

    def is_linked(self, binary: Binary) -> bool:
        return any(
            binary is each for other in self.tree.binaries if other is not binary for each in self.tree.closure(other)
        )

    def requirements(self, binaries: Sequence[Binary]) -> Requirements:
        return needs.requirements(binaries, self.tree, self.variants, cautious=True)

    def level(self, module: Binary) -> str:
        """The level that it is named for, or else the lowest that covers its code."""
        levels, flags = self.variants.levels(module.platform), set(self.requirements([module]).cpu_flags)
        if (own := module.name.removeprefix("libggml-cpu-").removesuffix(".so")) in levels:
            return own
        return max(
            levels,
            key=lambda name: (len(flags & (held := set(self.variants.level_flags(module.platform, name)))), -len(held)),
        )

    def gpu_name(self, module: Binary, runtime: str) -> str:
        found = self.requirements([module])
        stem = f"cuda{version_key(found.cuda_toolkit)[0]}" if runtime == "cuda" and found.cuda_toolkit else runtime
        targets = [f"sm{number}" for number in sorted({architecture(code) for code in found.cuda})] or found.rocm
        return "-".join((stem, *(targets if len(targets) <= _MAX_TARGETS_IN_NAME else ["all"])))

    def piles(self) -> list[_Pile]:
        modules, core, vendor = [], _Pile("core", "core", []), _Pile("vendor-runtime", "runtime", [])
        for binary in self.tree.binaries:
            runtime = next(
                (
                    name
                    for name, policy in self.variants.runtimes.items()
                    if binary.name.startswith(f"lib{policy.module}.")
                ),
                None,
            )
            if binary.name.startswith("libggml-cpu"):
                modules.append(_Pile(self.level(binary), "cpu", [binary], None, self.is_linked(binary)))
            elif runtime and (runtime in binary.code or (runtime == "metal" and self.tree.has_metallib)):
                modules.append(_Pile(self.gpu_name(binary, runtime), "gpu", [binary], runtime, self.is_linked(binary)))
            elif runtime:
                raise BuildError(f"{binary.path} holds no {runtime} device code.", "Rebuild it, or leave it out.")
            elif not self.variants.audit.comes_from_host(binary.name) and binary.name != "ld.so":
                (vendor if needs.is_vendor(binary, self.variants) else core).binaries.append(binary)
        if not any(pile.kind == "cpu" for pile in modules):
            raise InputError(
                "These binaries have no libggml-cpu.", "Only a build with ggml as shared libraries can be packed."
            )
        return [*([vendor] if vendor.binaries else []), *modules, core]


def _gather(paths: Sequence[Path], scratch: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for number, path in enumerate(paths):
        if not path.exists():
            raise InputError(f"There is no {path}.", "Check the path.")
        root = path
        if path.suffix in (".whl", ".zip"):
            (root := scratch / str(number)).mkdir()
            extract(zip_entries(path), root, links=True)
        files |= {name: file for file, name in (files_under(root) if root.is_dir() else [(root, root.name)])}
    return files


def _check(tree: Tree, variants: Variants, from_host: Sequence[str]) -> None:
    platforms = sorted({binary.platform for binary in tree.binaries})
    if len(platforms) != 1 or platforms[0] not in variants.platforms or tree.unreadable:
        found = (
            ", ".join(f"{path} is damaged" for path in tree.unreadable) or f"found: {', '.join(platforms) or 'none'}"
        )
        raise InputError(f"pack needs sound binaries of one supported platform ({found}).", "Check the paths.")
    if len(names := [binary.name for binary in tree.binaries]) > len(set(names)):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"There are two different files named {repeated}.", "Pack one build at a time.")
    linker = Linker(tree, [], variants.audit)
    missing = {
        name
        for each in tree.binaries
        for name in linker.missing_libraries(each)
        if not matches_any(name, tuple(from_host))
    }
    if missing:
        raise BuildError(
            f"The binaries link {', '.join(sorted(missing))}, which they do not come with.",
            "Give those files as more paths, or pass --host-library NAME if every host has them.",
        )
    for binary in tree.binaries:
        if undefined := linker.undefined_symbols(binary):
            raise BuildError(f"{binary.path} has undefined symbols, such as {undefined[0]}.", "Rebuild it.")


def _self_test(sorter: _Sorter, files: dict[str, Path], scratch: Path) -> Path | None:
    """Compiled against the binaries' own ggml, with the loader inside it."""
    wanted = [each for each in sorter.tree.binaries if re.match(r"libggml(-base)?\.", each.name)]
    platform = sorter.tree.binaries[0].platform
    if not wanted or platform != own_platform() or not (compiler := shutil.which("cc")):
        return None
    sources = [
        *sorted(NATIVE_SOURCES.glob("selftest/*.c")),
        NATIVE_SOURCES / "cpu_features.c",
        NATIVE_SOURCES / "loader.c",
    ]
    lax = ["-Wl,--allow-shlib-undefined"] if platform.startswith("linux/") else []
    flags = ["-O2", "-DVARIANTKIT_WITHOUT_GGML_HEADERS", *sorter.variants.platforms[platform].cflags, *lax]
    libraries = [files[each.path] for each in wanted]
    outcome = run([compiler, *flags, *sources, *libraries, "-lm", "-ldl", "-pthread", "-o", scratch / SELFTEST])
    return scratch / SELFTEST if outcome.ok else None


def _files_of(pile: _Pile, sorter: _Sorter, files: dict[str, Path], scratch: Path) -> dict[str, Path]:
    own = {f"lib/{sorter.name_of(binary)}": files[binary.path] for binary in pile.binaries}
    for binary in (binary for binary in pile.binaries if binary.is_program):
        # Wheels and zips often lose the mode.
        own[f"lib/{binary.name}"] = copy = Path(shutil.copyfile(files[binary.path], scratch / f"program-{binary.name}"))
        copy.chmod(0o755)
    if pile.kind == "runtime":
        own |= {
            f"lib/{found[0]}": file for path, file in files.items() if (found := re.search(r"rocblas/library/.+", path))
        }
    if pile.kind == "core":
        own |= {f"licenses/{path}": file for path, file in files.items() if _LICENSE.search(path)}
        own |= {f"lib/{file.name}": file for file in files.values() if file.suffix == ".metallib"}
    return {recordable(path): file for path, file in own.items()}


def pack(  # noqa: PLR0913, PLR0917
    engine: Engine,
    paths: Sequence[Path],
    from_host: Sequence[str],
    variants: Variants,
    out: Layout,
    reporter: Reporter,
    *,
    quick: bool,
) -> Release:
    out.require_writable()
    with scratch_directory(cache_directory() / "tmp") as scratch:
        files = _gather(paths, scratch)
        tree = read_files(((file, name) for name, file in files.items()), reporter)
        _check(tree, variants, from_host)
        if self_test := _self_test(_Sorter(tree, variants), files, scratch):
            files[SELFTEST] = self_test
            tree.add(read_files([(self_test, SELFTEST)]).binaries[0])
        else:
            reporter.warn("The self-test could not be compiled for these binaries here, so installs cannot prove them.")
        # The host's own C and C++ runtimes are used, whatever the tree bundles.
        tree.libraries = {
            name: each for name, each in tree.libraries.items() if not variants.audit.comes_from_host(name)
        }
        sorter, platform = _Sorter(tree, variants), tree.binaries[0].platform
        family = key_of(engine.name, sorted(file_digest(files[binary.path]) for binary in tree.binaries))
        piles = sorter.piles()
        keys = {pile.name: key_of(family, pile.name) for pile in piles}
        artifacts = []
        for pile in piles:
            uses = [
                each
                for each in piles
                if (each.kind == "runtime" and pile.kind == "gpu") or (each.is_linked and pile.kind == "core")
            ]
            requires = sorter.requirements(pile.binaries)
            if pile.kind == "cpu" and not pile.is_linked:
                flags = {*requires.cpu_flags, *variants.level_flags(platform, pile.name)}
                requires = requires.model_copy(update={"cpu_flags": tuple(sorted(flags))})
            part = Part(
                name=pile.name,
                kind=pile.kind,
                platform=platform,
                key=keys[pile.name],
                family=None if pile.kind == "runtime" else family,
                runtime=pile.runtime,
                module=pile.binaries[0].name if pile.kind in ("cpu", "gpu") and not pile.is_linked else None,
                uses=tuple(keys[each.name] for each in uses),
                toolchain="foreign",
                requires=requires,
            )
            with reporter.task(f"Packing {part.name}"):
                artifacts.append(
                    out.find_part(part.key)
                    or pack_part(
                        part, _files_of(pile, sorter, files, scratch), {}, out, QUICKEST if quick else SMALLEST
                    )
                )
    present = sorted(binary.name for binary in tree.binaries if binary.is_program and binary.name != SELFTEST)
    programs = tuple(dict.fromkeys([*(name for name in engine.programs if name in present), *present]))
    update = {
        "programs": programs,
        "foreign": True,
        "example": engine.example if programs[:1] == engine.programs[:1] else None,
        "inference": engine.inference if engine.inference and engine.inference.program in programs else None,
    }
    return add_to_release(out, Engine.model_validate(engine.model_dump() | update), family, artifacts)
