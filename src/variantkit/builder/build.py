"""`variantkit build` and `toolchain`: parts into a layout, and the compilers for them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from variantkit.builder.part_builder import Built, PartBuilder
from variantkit.builder.resources import job_count, shortage
from variantkit.config.project import Project
from variantkit.errors import BuildError, InputError, MissingToolchainError, VariantkitError, explaining_os_errors
from variantkit.host.detect import detect
from variantkit.model.base import suggest
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.policy.toolchain import AUTO_TOOLCHAIN, ToolkitOffer
from variantkit.model.policy.variants import Variants
from variantkit.model.release.engine import Engine
from variantkit.oci.layout import Layout
from variantkit.parts.layers import QUICKEST, SMALLEST
from variantkit.parts.packer import Packer, add_to_release
from variantkit.plan import PlannedPart, Planner, flattened, plan_page, toolkits_for
from variantkit.repo.tagging import require_own_tags
from variantkit.reporter import Reporter
from variantkit.sources.overrides import recipe_changes
from variantkit.sources.sources import Sources
from variantkit.system.machine import own_platform
from variantkit.toolchains.compilers import require_build_machine
from variantkit.toolchains.node import CondaNode
from variantkit.toolchains.toolchain import Toolchain, toolchains_named


@dataclass(frozen=True)
class BuildOptions:
    engine: str
    """`ENGINE`, or `ENGINE@` a version, tag or commit."""
    platform: str | None = None
    cpu: Sequence[str] = ()
    """Levels, or `all`. The baseline is always added, since every install needs it."""
    gpu: Sequence[str] = ()
    parts: Sequence[str] = ()
    """If given, exactly these are built, as in a matrix job."""
    toolchain: str = AUTO_TOOLCHAIN
    source: str | None = None
    quick: bool = False
    defines: Sequence[str] = ()
    with_page: bool = True
    keep_going: bool = False
    """Build the other parts after one fails."""


def _toolchain(project: Project, name: str, platform: str | None) -> Toolchain:
    require_build_machine()
    return toolchains_named(project, name, project.variants.platform_named(platform) if platform else own_platform())[0]


def _gpu_choices(options: BuildOptions, project: Project) -> list[GpuChoice]:
    if options.parts and (options.cpu or options.gpu):
        raise InputError("--parts names every part to build.", "Leave out --cpu and --gpu.")
    choices = [GpuChoice.parse(word, project.variants) for word in options.gpu]
    if any(choice.runtime == "auto" for choice in choices):
        raise InputError(
            "`build` does not choose a GPU.", "Name a runtime or part; `variantkit select` says which fits."
        )
    return [choice for choice in choices if choice.is_named]


def _by_name(planner: Planner) -> dict[str, PlannedPart]:
    return {each.part.name: each for each in (*planner.candidates([], GpuChoice()), *plan_page(planner))}


def _named_parts(names: Sequence[str], planner: Planner, toolchain: Toolchain) -> list[PlannedPart]:
    known = _by_name(planner)
    published = Planner.for_any_machine(planner.inputs, planner.variants, planner.platform)
    for runtime in dict.fromkeys(toolkit.runtime for toolkit in published.usable_toolkits()):
        if any(name not in known for name in names):
            with suppress(MissingToolchainError):
                known |= _by_name(replace(planner, toolkits=toolchain.toolkits(runtime)))
    for name in (name for name in names if name not in known):
        if usual := _by_name(published).get(name):
            toolchain.toolkits(usual.part.runtime or "")  # if the toolkit is missing, that is the better explanation
        raise InputError(f"'{name}' is not a part of {planner.inputs.recipe.name}.", suggest(name, known))
    return [known[name] for name in names]


def _levels(names: Sequence[str], planner: Planner, builder: PartBuilder) -> list[PlannedPart]:
    variants, platform = planner.variants, planner.platform
    baseline, *others = planner.cpus()
    if "all" in names:
        levels = list(filter(builder.can_compile, others))
        if skipped := [level.part.name for level in others if level not in levels]:
            compiler = builder.toolchain.compilers(None).version
            builder.reporter.warn(f"Skipping {', '.join(skipped)}, which {compiler} cannot compile.")
        return [baseline, *levels]
    if not names and platform == own_platform():
        names = variants.fitting_levels(platform, detect(variants=variants).cpu.flags)[-1:]
    return [baseline, *(planner.cpu(variants.level_named(platform, name)) for name in names)]


def _announce(builder: PartBuilder, wanted: Sequence[PlannedPart]) -> None:
    if cost := builder.cost(wanted):
        if lack := shortage(cost):
            raise BuildError(f"Cannot build {builder.sources.inputs.recipe.name} here: {lack}.")
        for verb, phrase in (builder.sources.cost() + cost).described(job_count()).items():
            builder.reporter.note(f"To {verb}: {phrase}.")


def _build_each(builder: PartBuilder, wanted: Sequence[PlannedPart], engine: Engine, family: str) -> list[Built]:
    """Updates the layout after each part, so that what is finished can be published even if the build stops."""
    out = builder.packer.out
    built: list[Built] = []
    failures: list[str] = []
    add_to_release(out, engine, family, [])
    for planned in wanted:
        try:
            with explaining_os_errors():
                built += builder.build([planned])
        except VariantkitError as error:
            builder.reporter.warn(f"{planned.part.name} failed. {error.message}\n{error.hint}".rstrip())
            summary = error.message.splitlines()[0].removesuffix(":")
            failures.append(f"  {planned.part.name}: {summary}")
        else:
            add_to_release(out, engine, family, [each.artifact for each in built])
    if failures:
        message = "\n".join([f"{len(failures)} of {len(wanted)} parts failed:", *failures])
        raise BuildError(message, f"The details are above. Every other part is in {out.reference}.")
    return built


def build(options: BuildOptions, project: Project, out: Layout, reporter: Reporter) -> tuple[Engine, list[Built]]:
    toolchain, choices = _toolchain(project, options.toolchain, options.platform), _gpu_choices(options, project)
    out.require_writable()
    name = project.engine_named(options.engine.partition("@")[0])
    changed = project.changing(name, recipe_changes(project, options.engine, options.source, options.defines))
    sources = Sources(changed, name, reporter, with_page=options.with_page, node=CondaNode())
    recipe = sources.inputs.recipe
    engine = Engine.of(recipe)
    if not toolchain.is_known_to_build(recipe.name):
        reporter.warn(f"{recipe.name} is not known to build for {toolchain.platform}. Its source may need patches.")
    require_own_tags(out, engine)
    runtimes = {choice.runtime for choice in choices}
    planner = toolchain.planner(sources.inputs, [name for name in recipe.runtimes if name in runtimes])
    packer = Packer(out, QUICKEST if options.quick else SMALLEST, reporter)
    builder = PartBuilder(sources, toolchain, project.variants, packer)
    if options.parts:
        wanted = _named_parts(options.parts, planner, toolchain)
    else:
        gpus = [planned for choice in choices for planned in planner.chosen_gpus(choice)]
        wanted = flattened([planner.core(), *_levels(options.cpu, planner, builder), *gpus, *plan_page(planner)])
    _announce(builder, wanted)
    if options.keep_going:
        return engine, _build_each(builder, wanted, engine, planner.family)
    built = builder.build(wanted)
    add_to_release(out, engine, planner.family, [each.artifact for each in built])
    return engine, built


@dataclass(frozen=True)
class Provisioned:
    prefix: Path | None
    versions: list[str]


def _toolkits_meant(text: str, toolchain: Toolchain, variants: Variants) -> Sequence[ToolkitOffer | None]:
    """`text` is a toolkit's own name, or else what --gpu takes."""
    owner = next((name for name, policy in variants.runtimes.items() if text in policy.toolkits), None)
    choice = GpuChoice(runtime=owner) if owner else GpuChoice.parse(text, variants)
    if not choice.is_named:
        return [None]
    offered = toolchain.toolkits(choice.runtime)
    if named := [toolkit for toolkit in offered if toolkit.name == text]:
        return named
    if owner or not offered:
        raise MissingToolchainError(
            f"The {toolchain.name} toolchain has no {text} for {toolchain.platform}.", "Check --gpu."
        )
    return toolkits_for(choice, offered, variants.runtimes[choice.runtime].title)


def install_toolchain(name: str, gpu: str, platform: str | None, project: Project, reporter: Reporter) -> Provisioned:
    toolchain = _toolchain(project, name, platform)
    toolkits = _toolkits_meant(gpu, toolchain, project.variants)
    prefixes = [toolchain.provision(toolkit, reporter) for toolkit in toolkits]
    versions = [version for toolkit in toolkits for version in toolchain.compilers(toolkit).versions]
    return Provisioned(prefixes[0], list(dict.fromkeys(versions)))
