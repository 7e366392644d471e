"""`variantkit rehearse`: a short run of each kind of job in the matrix."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from variantkit.builder import rehearsal
from variantkit.builder.part_builder import PartBuilder
from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.errors import InputError, MissingToolchainError, OutOfReachError, VariantkitError, explaining_os_errors
from variantkit.model.recipe.tables import PAGE
from variantkit.model.target import target_system
from variantkit.oci.layout import Layout
from variantkit.parts.layers import QUICKEST
from variantkit.parts.packer import Packer
from variantkit.plan import PlannedPart
from variantkit.release.ci.jobs import PartGroup, group_parts
from variantkit.release.ci.matrix_table import definition_of, matrix_engines, release_parts
from variantkit.reporter import Reporter
from variantkit.sources.sources import Sources
from variantkit.system.files import scratch_directory
from variantkit.system.machine import own_platform
from variantkit.toolchains.conda import solve_for
from variantkit.toolchains.toolchain import Toolchain


def job_kinds(
    project: Project, engines: Sequence[str], toolchain: str, platform: str | None, gpu: str | None
) -> list[PartGroup]:
    definition = definition_of(project, toolchain)
    kinds = [
        group
        for engine in matrix_engines(project, engines)
        for group in group_parts(definition, toolchain, engine, release_parts(project, engine, toolchain))
    ]
    wanted_platform = project.variants.platform_named(platform) if platform else None
    chosen = [kind for kind in kinds if wanted_platform in (None, kind.platform) and gpu in (None, kind.gpu)]
    if not chosen:
        offered = ", ".join(dict.fromkeys(f"{kind.platform} {kind.gpu}" for kind in kinds))
        raise InputError("The matrix has no such job.", f"Its platforms and toolkits are: {offered or 'none'}.")
    return chosen


Step = tuple[str, Callable[[], object]]
Result = Literal["passed", "failed", "not rehearsed"]


@dataclass(frozen=True)
class Rehearsed:
    name: str
    result: Result
    passed_steps: list[str]
    stopped_at: str | None
    reason: str | None
    seconds: float


def _require_machine(kind: PartGroup) -> None:
    own = own_platform()
    system = target_system(kind.platform)
    can_cross_compile = kind.toolkit is None and system.cross_compilers and system is target_system(own)
    machine = kind.definition.build_platform(kind.platform)
    if machine != own and not can_cross_compile:
        raise OutOfReachError(f"It needs a {machine} machine.")


def _install(kind: PartGroup, builder: PartBuilder, sample: PlannedPart) -> None:
    _require_machine(kind)
    builder.toolchain.provision(kind.toolkit, builder.reporter, sample.part.targets)
    try:
        builder.toolchain.compilers(kind.toolkit)
    except MissingToolchainError as error:
        if kind.container:
            raise OutOfReachError(f"It needs the image {kind.container}.") from error
        raise


def _cpu_steps(kind: PartGroup, builder: PartBuilder, scratch: Path) -> Iterator[Step]:
    core, levels = rehearsal.PartRehearsal(builder, kind.parts_of("core")[0], scratch), kind.parts_of("cpu")
    yield "levels", lambda: rehearsal.check_levels(builder, levels)
    yield "configure", core.configure
    yield "headers", core.read_headers
    yield f"build {levels[-1].part.name}", lambda: builder.build(levels[-1:])


def _gpu_steps(module: PlannedPart, builder: PartBuilder, scratch: Path) -> Iterator[Step]:
    trial = rehearsal.PartRehearsal(builder, module, scratch)
    if module.vendor_parts:
        yield "vendor files", lambda: rehearsal.check_vendor_files(builder, module)
    yield "configure", trial.configure
    if sample := trial.sample():
        yield "headers", trial.read_headers
        yield f"sample {module.part.name}", lambda: trial.compile_sample(sample)
    else:
        yield f"build {module.part.name}", lambda: builder.build([module])


def _compiler_steps(kind: PartGroup, builder: PartBuilder, scratch: Path) -> Iterator[Step]:
    toolkit = kind.toolkit.name if kind.toolkit else None
    sample = kind.parts_of("gpu" if toolkit else "core")[0]
    if specs := kind.definition.packages(kind.platform, toolkit).conda:
        yield "solve", lambda: solve_for(specs, kind.definition.build_platform(kind.platform), builder.reporter)
    yield "install", lambda: _install(kind, builder, sample)
    yield from _gpu_steps(sample, builder, scratch) if toolkit else _cpu_steps(kind, builder, scratch)


def _steps(kind: PartGroup, project: Project, scratch: Path, reporter: Reporter) -> Iterator[Step]:
    """The steps, cheapest first. The caller runs each one before it asks for the next."""
    packer = Packer(Layout(scratch / "out"), QUICKEST, reporter)
    tools = Toolchain(project, kind.toolchain, kind.platform)
    builder = PartBuilder(Sources(project, kind.engine), tools, project.variants, packer)
    pages = kind.parts_of(PAGE)
    # A page is alone in its job if the matrix leaves out the platform that builds it.
    if len(kind.parts) > len(pages):
        yield from _compiler_steps(kind, builder, scratch)
    if pages:
        yield f"build {PAGE}", lambda: builder.build(pages)


def _rehearse(kind: PartGroup, project: Project, reporter: Reporter, *, must_run: bool) -> Rehearsed:
    started = time.monotonic()
    passed: list[str] = []
    current = "start"
    try:
        with explaining_os_errors(), scratch_directory(cache_directory() / "tmp") as scratch:
            for current, step in _steps(kind, project, scratch, reporter):
                reporter.note(f"{kind.name}: {current}")
                step()
                passed.append(current)
    except VariantkitError as error:
        result: Result = "not rehearsed" if isinstance(error, OutOfReachError) and not must_run else "failed"
        reporter.warn(f"{kind.name}: {result}. {error.message}\n{error.hint}".rstrip())
        return Rehearsed(kind.name, result, passed, current, error.message, time.monotonic() - started)
    return Rehearsed(kind.name, "passed", passed, None, None, time.monotonic() - started)


def rehearse(kinds: Sequence[PartGroup], project: Project, reporter: Reporter, *, must_run: bool) -> list[Rehearsed]:
    """With `must_run`, a job that this machine cannot run counts as failed."""
    return [_rehearse(kind, project, reporter, must_run=must_run) for kind in kinds]
