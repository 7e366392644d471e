"""One pipeline for every part: compile, collect, audit, pack."""

import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.audit.links import Linker
from variantkit.audit.tree import read_files
from variantkit.builder import vendor
from variantkit.builder.cmake import BuildTree
from variantkit.builder.gate import Gate
from variantkit.builder.sources import Sources
from variantkit.builder.toolchain import Kit, Toolchain
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, InputError
from variantkit.events import Reporter
from variantkit.files import locked, scratch_directory
from variantkit.model.base import key_of
from variantkit.model.part import SELFTEST, Part
from variantkit.model.variants import Variants
from variantkit.oci.documents import Artifact, Manifest, decode
from variantkit.oci.layout import Layout
from variantkit.oci.packing import pack_part
from variantkit.plan import PlannedPart, module_file


@dataclass(frozen=True)
class Built:
    artifact: Artifact
    seconds: float | None
    """None if it was already there."""


@dataclass(frozen=True)
class Workshop:
    sources: Sources
    toolchain: Toolchain
    variants: Variants
    out: Layout
    compression: int
    reporter: Reporter

    def existing(self, part: Part) -> Artifact | None:
        if (artifact := self.out.find_part(part.key)) is None:
            return None
        manifest = decode(self.out.described_manifest(artifact.manifest), Manifest, part.name)
        return artifact if all(map(self.out.has_blob, (manifest.config, *manifest.layers))) else None

    def can_compile(self, planned: PlannedPart) -> bool:
        if not planned.compiler_test or self.existing(planned.part):
            return True
        return self.toolchain.kit(None).accepts(planned.compiler_test)

    def build(self, planned: Sequence[PlannedPart]) -> list[Built]:
        if owed := [each for each in planned if not self.existing(each.part)]:
            for each in owed:
                self._check_tools(each)
            minutes = math.ceil(sum(each.minutes for each in owed))
            names = ", ".join(each.part.name for each in owed)
            engine = self.sources.inputs.recipe.name
            self.reporter.note(f"Compiling {engine} ({names}): roughly {minutes} min on two cores")
        return [self._build(each) for each in planned]

    def _check_tools(self, planned: PlannedPart) -> None:
        kit = self.toolchain.kit(planned.part.runtime)
        if not self.can_compile(planned):
            raise BuildError(f"{kit.compiler_version} cannot compile {planned.part.name}.", "Use a newer compiler.")
        for gfx in (*planned.part.requires.rocm, *planned.part.requires.rocblas):
            if gfx not in (kit.toolkit.targets or ()):
                raise BuildError(f"This rocBLAS has no data for {gfx}.", "Use a ROCm release that supports it.")

    def _build(self, planned: PlannedPart) -> Built:
        part = planned.part
        if found := self.existing(part):
            return Built(found, None)
        started = time.monotonic()
        kit = self.toolchain.kit(part.runtime)
        if part.kind == "runtime":
            artifact = self._runtime(part, kit)
        else:
            identity = self.toolchain.tools(part.runtime).identity
            name = f"{self.sources.inputs.recipe.name}-{key_of(part.family, part.platform, identity)[:12]}"
            cflags = self.variants.platforms[part.platform].cflags
            source = self.sources.tree(self.reporter)
            tree = BuildTree(cache_directory() / "builds" / name, source, kit, part.platform, cflags)
            with locked(tree.root.with_suffix(".lock"), self.reporter):
                artifact = self.existing(part) or self._compile(planned, tree)
        return Built(artifact, time.monotonic() - started)

    def _runtime(self, part: Part, kit: Kit) -> Artifact:
        with self.reporter.task(f"Packing {part.name}"):
            if part.requires.rocblas:
                files = vendor.rocblas_files(kit.toolkit, part.requires.rocblas[0])
            else:
                files = vendor.library_files(
                    self.variants.runtimes[part.runtime or ""], kit.toolkit, self.variants.audit
                )
            measured = self._audited(part, files, kit, [])
            return pack_part(measured, files, {"toolchain": kit.versions}, self.out, self.compression)

    def _compile(self, planned: PlannedPart, tree: BuildTree) -> Artifact:
        part, recipe = planned.part, self.sources.inputs.recipe
        for name in recipe.licenses:
            if not (tree.source / name).is_file():
                raise InputError(f"The source of {recipe.name} has no licence file {name}.", "Correct the recipe.")
        log = cache_directory() / "logs" / f"{recipe.name}-{part.name}-{part.key[:8]}.log"
        with self.reporter.task(f"Compiling {part.name}") as progress:
            tree.compile(planned, recipe, log, progress)
        with self.reporter.task(f"Packing {part.name}"), scratch_directory(cache_directory() / "tmp") as scratch:
            built = self._collect(planned, tree)
            measured = self._audited(part, built, tree.kit, self._provided(part, tree, scratch / "provided"))
            files = {path: Path(shutil.copy(file, scratch / Path(path).name)) for path, file in built.items()}
            for file in files.values():
                tree.strip(file)
            if part.kind == "core":
                files |= {f"licenses/{recipe.name}/{name}": tree.source / name for name in recipe.licenses}
            provenance = {
                "recipe": recipe.model_dump(mode="json", exclude_none=True, exclude={"source": {"path"}}),
                "options": planned.options,
                "toolchain": tree.kit.versions,
            }
            return pack_part(measured, files, provenance, self.out, self.compression)

    def _collect(self, planned: PlannedPart, tree: BuildTree) -> dict[str, Path]:
        programs = (*self.sources.inputs.recipe.programs, SELFTEST)
        names = [module_file(planned.module_target)] if planned.module_target else programs
        if missing := [name for name in names if not (tree.output / name).is_file()]:
            raise BuildError(f"The build made no {', '.join(missing)}.", "A program must be named as its target is.")
        if planned.module_target:
            return {f"lib/{planned.part.module}": tree.output / names[0]}
        linked = vendor.linked_files([tree.output / name for name in names], [tree.output], self.variants.audit)
        return {f"lib/{name}": file for name, file in linked.items()}

    def _provided(self, part: Part, tree: BuildTree, directory: Path) -> list[Path]:
        """Exactly the libraries that other parts will put beside a module."""
        if part.kind == "core":
            return []
        libraries = {file.name: file for file in tree.output.glob("libggml-base*")}
        if part.runtime:
            runtime = self.variants.runtimes[part.runtime]
            libraries |= vendor.vendor_libraries(runtime, tree.kit.toolkit, self.variants.audit)
        directory.mkdir()
        for name, file in libraries.items():
            (directory / name).symlink_to(file)
        return [directory]

    def _audited(self, part: Part, files: dict[str, Path], kit: Kit, provided: list[Path]) -> Part:
        tree = read_files((file, path) for path, file in files.items())
        gate = Gate(part, tree, Linker(tree, provided, self.variants.audit), self.variants, kit.floor)
        return part.model_copy(update={"requires": gate.measured()})
