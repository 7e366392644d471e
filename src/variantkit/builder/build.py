"""`variantkit build`: parts into a layout, and the release that lists them."""

from collections.abc import Sequence
from dataclasses import dataclass

from variantkit.builder.sources import Sources
from variantkit.builder.toolchain import Toolchain
from variantkit.builder.workshop import Built, Workshop
from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.events import Reporter
from variantkit.model.base import suggest
from variantkit.model.part import Engine, Part
from variantkit.model.request import GpuChoice
from variantkit.model.toolchain import HOST_TOOLCHAIN
from variantkit.model.variants import Variants
from variantkit.oci.documents import Release
from variantkit.oci.entries import Artifact, IndexEntry
from variantkit.oci.layout import Layout
from variantkit.oci.packing import QUICKEST, SMALLEST
from variantkit.oci.repository import TaggedManifest
from variantkit.oci.spec import INDEX
from variantkit.oci.tagging import require_own_tags
from variantkit.plan import PlannedPart, Planner, flattened


@dataclass(frozen=True)
class Order:
    """What to build."""

    engine: str
    platform: str
    cpu: Sequence[str] = ()
    """Levels, or `all`. The baseline is always added, since every install needs it."""
    gpu: Sequence[GpuChoice] = ()
    only: Sequence[str] = ()
    """Part names. If given, exactly these are built, as in a matrix job."""
    toolchain: str = HOST_TOOLCHAIN
    source: str | None = None
    quick: bool = False


def runtime_of(name: str, variants: Variants) -> str | None:
    stem = name.partition("-")[0].rstrip("0123456789")
    return "rocm" if stem == "rocblas" else stem if stem in variants.runtimes else None


def _exactly(names: Sequence[str], planner: Planner) -> list[PlannedPart]:
    known = {each.part.name: each for each in planner.candidates([], GpuChoice())}
    for name in names:
        if name not in known:
            raise InputError(f"'{name}' is not a part of {planner.inputs.recipe.name}.", suggest(name, known))
    return [known[name] for name in names]


def _wanted(order: Order, planner: Planner, workshop: Workshop) -> list[PlannedPart]:
    if order.only:
        return _exactly(order.only, planner)
    baseline, *others = planner.cpus()
    if "all" in order.cpu:
        levels = [level for level in others if workshop.can_compile(level)]
        if skipped := [level.part.name for level in others if level not in levels]:
            compiler = workshop.toolchain.kit(None).compiler_version
            workshop.reporter.warn(f"Skipping {', '.join(skipped)}, which {compiler} cannot compile.")
    else:
        levels = [planner.cpu(planner.variants.level_named(order.platform, name)) for name in order.cpu]
    gpus = [planned for choice in order.gpu for planned in planner.chosen_gpus(choice)]
    return flattened([planner.core(), baseline, *levels, *gpus])


def build(order: Order, project: Project, out: Layout, reporter: Reporter) -> list[Built]:
    out.require_writable()
    sources = Sources(project, order.engine, order.source)
    engine = Engine.of(sources.inputs.recipe)
    require_own_tags(out, engine)
    toolchain = Toolchain(project, order.toolchain, order.platform)
    named = {choice.runtime for choice in order.gpu} | {runtime_of(name, project.variants) for name in order.only}
    planner = toolchain.planner(sources.inputs, [name for name in sources.inputs.recipe.runtimes if name in named])
    workshop = Workshop(sources, toolchain, project.variants, out, QUICKEST if order.quick else SMALLEST, reporter)
    built = workshop.build(_wanted(order, planner, workshop))
    add_to_release(out, engine, planner.family, [each.artifact for each in built])
    return built


def _gathered(out: Layout, family: str, old: Sequence[IndexEntry], new: Sequence[IndexEntry]) -> list[IndexEntry]:
    earlier = {entry.key: entry for entry in old if entry.key}

    def keeping_later_keys(entry: IndexEntry) -> IndexEntry:
        return earlier.get(entry.key or "", entry).pointing_at(entry)

    members = [*old, *map(keeping_later_keys, new)]
    named = {entry.label: entry for entry in members if isinstance(entry.part, Part) and entry.part.family == family}
    skipped = [entry for entry in old if entry.is_skipped and (not entry.part or entry.part.family in (None, family))]
    used = {key for entry in (*named.values(), *skipped) for key in entry.uses}
    used |= {entry.part.key for entry in new if isinstance(entry.part, Part) and entry.part.kind == "runtime"}
    used -= {entry.key for entry in skipped}
    # From the layout, since another build or another engine may have put them there.
    runtimes = map(keeping_later_keys, filter(None, map(out.find_entry, sorted(used))))
    return sorted([*named.values(), *runtimes, *skipped], key=lambda entry: entry.order)


def add_to_release(out: Layout, engine: Engine, family: str, new: Sequence[Artifact]) -> Release:
    """A build directory gathers parts over several builds, as long as they belong together."""
    with out.changing_releases():
        require_own_tags(out, engine)
        content = out.find_sound_manifest(engine.tag)
        before = Release.decode(content) if content else Release.assemble(engine, ())
        added = [IndexEntry.from_manifest(out.described_manifest(each.manifest)) for each in new]
        release = before.listing(_gathered(out, family, before.entries, added), engine=engine)
        # The engine's own tag is on what was built last, pre-release or not, since `publish` takes that.
        out.write_manifests([TaggedManifest(release.content, INDEX, tag) for tag in (engine.tag, engine.name)])
    return release
