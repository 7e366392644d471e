"""Packs upstream's releases into a temporary layout, which `publish` and `mirror` then copy as they do any other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.release.engine import Engine
from variantkit.oci.layout import Layout
from variantkit.parts.layers import BALANCED
from variantkit.parts.packer import Packer, add_to_release
from variantkit.repo.artifacts import Artifact
from variantkit.reporter import Reporter
from variantkit.system.files import scratch_directory
from variantkit.upstream.assets import Wanted, vendor_part
from variantkit.upstream.finding import ReleaseFinder, UpstreamRelease
from variantkit.upstream.packing import ArchivePacker, UnusableArchiveError


def _pack_release(found: UpstreamRelease, wanted: Wanted, project: Project, packer: Packer) -> Engine:
    archives = ArchivePacker(found, project.variants, packer, is_for_this_machine=False)
    engines: list[Engine] = []
    artifacts: list[Artifact] = []
    for download in (each for each in found.downloads if each.has_core or each.archive.gpu in wanted.runtimes):
        try:
            contents = archives.read(download, list)
            parts = [*contents.parts, *filter(None, [vendor_part(download)])]
            artifacts += archives.artifacts(download, contents, parts)
        except UnusableArchiveError as error:
            if download.has_core or wanted.gpu.is_named:
                raise
            packer.reporter.warn(f"Leaving out {download.archive.gpu}. {error.message}")
        else:
            engines += [contents.engine] if download.has_core else []
    programs = tuple(dict.fromkeys(name for engine in engines for name in engine.programs))
    engine = engines[0].model_copy(update={"programs": programs})
    return add_to_release(packer.out, engine, found.family, artifacts).engine


@contextmanager
def packed_releases(
    named: Sequence[tuple[str, str | None]], hosts: Sequence[Host], gpu: GpuChoice, project: Project, reporter: Reporter
) -> Iterator[tuple[Layout, list[Engine]]]:
    """`named` has each engine with its version, if it has one. With no hosts, it packs every platform and runtime."""
    with scratch_directory(cache_directory() / "tmp") as scratch:
        packer = Packer(Layout(scratch / "layout", reporter), BALANCED, reporter)
        engines = []
        for engine, version in named:
            recipe = project.recipe(engine)
            platforms = recipe.releases.platforms if recipe.releases else []
            wanted = Wanted.by(hosts, gpu, project.variants) if hosts else Wanted(platforms, gpu, recipe.runtimes)
            found = ReleaseFinder(recipe, wanted, reporter).find(version)
            engines.append(_pack_release(found, wanted, project, packer))
        yield packer.out, engines
