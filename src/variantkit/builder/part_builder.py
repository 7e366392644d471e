"""One pipeline for every planned part: compile, collect, audit, pack."""

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.audit.linker import Linker
from variantkit.audit.tree import read_files
from variantkit.builder import cmake, vendor
from variantkit.builder.build_graph import files_read
from variantkit.builder.cmake import BuildTree, outputs_of, targets_of
from variantkit.builder.compiling import compile_part
from variantkit.builder.licenses import license_comments_of, linked_in_licenses
from variantkit.builder.page import PageBuilder
from variantkit.builder.servers import check_servers
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, InputError
from variantkit.model.base import key_of
from variantkit.model.install.cost import Cost
from variantkit.model.policy.runtimes import Runtime
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.recipe import SAMPLES
from variantkit.model.recipe.tables import PAGE
from variantkit.model.release.part import Part
from variantkit.parts.checks import PartChecks
from variantkit.parts.packer import Packer, UnpackedPart
from variantkit.plan import PlannedPart
from variantkit.repo.artifacts import Artifact
from variantkit.reporter import Reporter
from variantkit.runtimes.support import Toolkit
from variantkit.sources.sources import Sources
from variantkit.system.files import locked, scratch_directory
from variantkit.toolchains.compilers import Compilers
from variantkit.toolchains.openssl import TlsSource
from variantkit.toolchains.toolchain import Toolchain


@dataclass(frozen=True)
class Built:
    artifact: Artifact
    seconds: float | None
    """None if it was already there."""


@dataclass(frozen=True)
class PartBuilder:
    sources: Sources
    toolchain: Toolchain
    variants: Variants
    packer: Packer
    is_for_this_machine: bool = False
    """Whether its parts stay here, and so need not carry vendors' licences."""

    @property
    def reporter(self) -> Reporter:
        return self.packer.reporter

    def can_compile(self, planned: PlannedPart) -> bool:
        if not planned.compiler_test or self.packer.existing(planned.part):
            return True
        if not self.toolchain.is_provisioned(None):
            return True  # a definition pins compilers that know its levels; the build checks that once they are here
        return self.toolchain.compilers(None).accept(planned.compiler_test)

    @property
    def _page_builder(self) -> PageBuilder:
        return PageBuilder(self.sources, self.variants, self.packer)

    def _unbuilt(self, planned: Sequence[PlannedPart]) -> tuple[list[PlannedPart], list[PlannedPart]]:
        """The parts that are not built yet: first those that need the toolchain, and then the pages."""
        unbuilt = [each for each in planned if not self.packer.existing(each.part)]
        return [each for each in unbuilt if each.part.kind != PAGE], [
            each for each in unbuilt if each.part.kind == PAGE
        ]

    def cost(self, planned: Sequence[PlannedPart]) -> Cost:
        """It leaves out the download of the source, which all toolchains share."""
        unbuilt, pages = self._unbuilt(planned)
        tools = self.toolchain.cost([(each.toolkit, each.part.targets) for each in unbuilt])
        downloads = sum((TlsSource(each.tls).cost() for each in unbuilt if each.tls), tools)
        compiling = Cost(
            compiles=tuple(each.part.name for each in unbuilt),
            two_core_minutes=sum(each.minutes for each in unbuilt),
            disk=sum(each.disk for each in unbuilt),
            memory=max((each.memory for each in unbuilt), default=0),
        )
        return downloads + compiling + self._page_builder.cost(pages)

    def build(self, planned: Sequence[PlannedPart]) -> list[Built]:
        unbuilt, _ = self._unbuilt(planned)
        for each in unbuilt:
            self.toolchain.provision(each.toolkit, self.reporter, each.part.targets)
        for each in unbuilt:
            self.check_tools(each)
        for warning in dict.fromkeys(warning for each in unbuilt for warning in self._toolkit_warnings(each)):
            self.reporter.warn(warning)
        return [self._build(each) for each in planned]

    def _toolkit_warnings(self, planned: PlannedPart) -> Iterator[str]:
        version = self.toolchain.compilers(planned.toolkit).toolkit.version
        for slow in self.variants.slow_toolkits.values():
            if slow.runtime == planned.part.runtime and version and slow.covers(version):
                title, better = self.variants.runtimes[slow.runtime].title, slow.before or f"older than {slow.since}"
                yield f"{title} {version} makes slower code than {better}: {slow.reason} ({slow.source})."

    def check_tools(self, planned: PlannedPart) -> None:
        compilers = self.toolchain.compilers(planned.toolkit)
        if not self.can_compile(planned):
            raise BuildError(f"{compilers.version} cannot compile {planned.part.name}.", "Use a newer compiler.")
        for target in planned.part.targets:
            if target not in (compilers.toolkit.targets or ()):
                raise BuildError(f"{compilers.toolkit.description} cannot target {target}.", "Use a release that can.")
        if planned.tls:
            TlsSource(planned.tls).fetch(self.reporter)

    def _build(self, planned: PlannedPart) -> Built:
        part = planned.part
        if found := self.packer.existing(part):
            return Built(found, None)
        started = time.monotonic()
        if part.kind == PAGE:
            artifact = self._page_builder.make(planned)
        elif part.kind == "runtime":
            artifact = self._pack_vendor_files(part, self.toolchain.compilers(planned.toolkit))
        else:
            tree = self.build_tree(planned, self.toolchain.compilers(planned.toolkit))
            with locked(tree.root.with_suffix(".lock"), self.reporter):
                artifact = self.packer.existing(part) or self._compile(planned, tree)
        return Built(artifact, time.monotonic() - started)

    def build_tree(self, planned: PlannedPart, compilers: Compilers) -> BuildTree:
        part = planned.part
        identity = key_of(part.family, part.platform, self.toolchain.identity(planned.toolkit))
        root = cache_directory() / "builds" / f"{self.sources.inputs.recipe.name}-{identity[:12]}"
        cflags = self.variants.platforms[part.platform].cflags
        return BuildTree(root, self.sources.tree(self.reporter), compilers, part.platform, cflags, self.sources.worker)

    def vendor_libraries(self, policy: Runtime, toolkit: Toolkit, *, needs_licenses: bool) -> dict[str, Path]:
        audit, project = self.variants.audit, self.toolchain.project_directory
        return vendor.library_files(policy, toolkit, audit, needs_licenses=needs_licenses, project=project)

    def _pack_vendor_files(self, part: Part, compilers: Compilers) -> Artifact:
        toolkit = compilers.toolkit
        with self.reporter.task(f"Reading {part.name}"):
            policy = self.variants.runtimes[part.runtime or ""]
            if part.targets:
                files = vendor.target_files(policy, toolkit, self.variants.audit, part.targets[0])
            else:
                files = self.vendor_libraries(policy, toolkit, needs_licenses=not self.is_for_this_machine)
            checks = self.checks_for(part, files, compilers, [])
        return self.packer.pack([UnpackedPart(checks, files, {"toolchain": compilers.versions})])[0]

    def check_licenses(self) -> None:
        recipe, source = self.sources.inputs.recipe, self.sources.tree(self.reporter)
        for name in recipe.licenses:
            if not (source / name).is_file():
                raise InputError(f"The source of {recipe.name} has no licence file {name}.", "Correct the recipe.")

    def log_of(self, part: Part) -> Path:
        return cache_directory() / "logs" / f"{self.sources.inputs.recipe.name}-{part.name}-{part.key[:8]}.log"

    def _compile(self, planned: PlannedPart, tree: BuildTree) -> Artifact:
        part, recipe = planned.part, self.sources.inputs.recipe
        self.check_licenses()
        planned = compile_part(planned, recipe, tree, self.log_of(part), self.reporter)
        targets = targets_of(planned, recipe)
        with scratch_directory(cache_directory() / "tmp") as scratch:
            built = self._collect(planned, tree)
            tls = TlsSource(planned.tls) if planned.tls else None
            carried = tls.libraries(tree.output) if tls else {}
            # Audited before they are stripped, so that a fault can be traced to its function.
            checks = self.checks_for(
                part, built | carried, tree.compilers, self._provided(part, tree, scratch / "provided")
            )
            files = {path: Path(shutil.copy(file, scratch / Path(path).name)) for path, file in built.items()}
            for file in files.values():
                tree.strip(file)
            if planned.checks_origins:
                files |= check_servers(recipe, checks.binaries, built, scratch, self.reporter)
            if part.kind == "core":
                files |= {f"licenses/{recipe.name}/{name}": tree.source / name for name in recipe.licenses}
                files |= cmake.package_files(tree) | linked_in_licenses(tree.compilers)
                samples = {f"{SAMPLES}/{word}": tree.source / path for word, path in (recipe.samples or {}).items()}
                files |= {path: file for path, file in samples.items() if file.is_file()}  # a fork may lack one
            if comments := license_comments_of(files_read(tree.root, targets, tree.source), tree.source):
                (scratch / "license-comments").write_text(comments, encoding="utf-8")
                files[f"licenses/{recipe.name}/NOTICES-{part.name}.txt"] = scratch / "license-comments"
            provenance: dict[str, object] = {
                "recipe": recipe.model_dump(mode="json", exclude_none=True, exclude={"source": {"path"}}),
                "options": planned.options,
                "toolchain": [*tree.compilers.versions, *([planned.tls.title] if planned.tls else [])],
            }
            if tls:
                files |= carried | tls.licenses()
                provenance["packages"] = [tls.provenance()] if carried else []
            return self.packer.pack([UnpackedPart(checks, files, provenance)])[0]

    def _collect(self, planned: PlannedPart, tree: BuildTree) -> dict[str, Path]:
        file_name = tree.system.module_file if planned.module_target else tree.system.program_file
        names = list(map(file_name, outputs_of(planned, self.sources.inputs.recipe)))
        if missing := [name for name in names if not (tree.output / name).is_file()]:
            raise BuildError(f"The build made no {', '.join(missing)}.", "Name each program as its file is named.")
        if planned.module_target:
            return {f"lib/{planned.part.module}": tree.output / names[0]}
        roots = [*(tree.output / name for name in names), *cmake.built_libraries(self.sources.inputs.recipe, tree)]
        linked = vendor.linked_files(roots, [tree.output], self.variants.audit)
        return {f"lib/{name}": file for name, file in linked.items()}

    def _provided(self, part: Part, tree: BuildTree, directory: Path) -> list[Path]:
        """Exactly the libraries that other parts will put beside a module."""
        if part.kind == "core":
            return []
        libraries = {file.name: file for file in tree.output.glob("*ggml-base*")}
        if part.runtime:
            runtime = self.variants.runtimes[part.runtime]
            libraries |= vendor.vendor_libraries(runtime, tree.compilers.toolkit, self.variants.audit)
        directory.mkdir()
        for name, file in libraries.items():
            (directory / name).symlink_to(file)
        return [directory]

    def checks_for(self, part: Part, files: dict[str, Path], compilers: Compilers, provided: list[Path]) -> PartChecks:
        tree = read_files((file, path) for path, file in files.items())
        linker = Linker(tree, provided, self.variants.audit)
        return PartChecks(part, tree.binaries, tree, linker, self.variants, compilers.floor)
