"""Opens what `publish` and `mirror` copy from: a repository, or upstream's releases once they are packed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice
from variantkit.oci.connect import open_destination
from variantkit.oci.credentials import Credentials
from variantkit.oci.repository import Repository
from variantkit.repo.access import UPSTREAM, open_source
from variantkit.repo.lookup import engine_and_wanted
from variantkit.reporter import Reporter


@dataclass(frozen=True)
class Copying:
    source: Repository
    destination: Repository
    releases: Sequence[tuple[str, str | None]]
    """Each engine that was named, with the version or the channel to look for in the source."""


@dataclass(frozen=True)
class CopySource:
    reference: str
    engines: Sequence[str]
    """Each `ENGINE[@VERSION]`."""
    project: Project
    hosts: Sequence[Host] = ()
    gpu: GpuChoice = field(default_factory=GpuChoice)

    @contextmanager
    def copying_to(self, destination: str, login: Credentials | None, reporter: Reporter) -> Iterator[Copying]:
        project, settings = self.project, load_settings()
        named = [engine_and_wanted(text, project) for text in self.engines]
        target = open_destination(destination, settings, login, reporter=reporter)
        if self.reference != UPSTREAM:
            source = open_source(self.reference, settings, login, beside=target.reference, reporter=reporter)
            yield Copying(source, target, named)
            return
        from variantkit.upstream.layout import packed_releases  # noqa: PLC0415 - it loads the readers of binaries

        named = named or [(name, None) for name in project.engines() if project.recipe(name).releases]
        with packed_releases(named, self.hosts, self.gpu, project, reporter) as (layout, engines):
            yield Copying(layout, target, [(engine.name, engine.release) for engine in engines])
