"""Where an install's parts come from: a release, a recipe built here, or an install that already has them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.devices import Cause, Refusal
from variantkit.errors import InputError, MissingToolchainError
from variantkit.events import Reporter
from variantkit.install import store
from variantkit.install.home import Home
from variantkit.model.host import Host
from variantkit.model.part import Engine, FileRecord, Part
from variantkit.model.record import HeldPart, Origin, Record
from variantkit.model.request import GpuChoice
from variantkit.oci.layout import Layout
from variantkit.oci.repository import Repository
from variantkit.oci.resolve import Found


class Supply(ABC):
    def __init__(self, home: Home, engine: Engine, candidates: Sequence[Part], digest: str | None) -> None:
        self.home = home
        self.engine = engine
        self.candidates = candidates
        self.digest = digest
        self.unavailable: dict[str, Refusal] = {}
        self._held: dict[str, HeldPart] = {}

    @abstractmethod
    def _get(self, parts: Sequence[Part]) -> list[HeldPart]: ...

    def obtain(self, parts: Sequence[Part]) -> list[HeldPart]:
        """The parts on disk, with their measured requirements."""
        if missing := [part for part in parts if part.key not in self._held]:
            self._held |= {held.part.key: held for held in self._get(missing)}
        return [self._held[part.key] for part in parts]

    def can_obtain(self, part: Part) -> bool:  # noqa: ARG002
        return True

    def locate(self, layer: str, file: FileRecord) -> Path:
        return store.layer_directory(self.home, layer) / file.path


class ReleaseSupply(Supply):
    def __init__(self, home: Home, repository: Repository, found: Found, reporter: Reporter) -> None:
        super().__init__(home, found.whole.engine, found.held.parts, found.whole.digest)
        self._repository, self._release, self._reporter = repository, found.held, reporter

    def _get(self, parts: Sequence[Part]) -> list[HeldPart]:
        return store.fetch(self.home, self._repository, self._release.artifacts_of(parts), self._reporter)


class InstalledSupply(Supply):
    def __init__(self, home: Home, record: Record) -> None:
        super().__init__(home, record.engine, [held.part for held in record.parts], record.digest)
        self._record = record

    def _get(self, parts: Sequence[Part]) -> list[HeldPart]:
        return [held for held in self._record.parts if held.part in parts]

    def locate(self, layer: str, file: FileRecord) -> Path:  # noqa: ARG002
        return self.home.directory(self.engine.name, self._record.id) / file.path


class SourceSupply(Supply):
    def __init__(  # noqa: PLR0913, PLR0917
        self,
        home: Home,
        project: Project,
        engine: str,
        origin: Origin,
        hosts: Sequence[Host],
        choice: GpuChoice,
        reporter: Reporter,
        *,
        any_toolchain: bool,
    ) -> None:
        """With `any_toolchain` it offers what the recipe could build anywhere, and is good only for selecting."""
        # Installs from a registry never pay for importing the disassemblers.
        from variantkit.builder.sources import Sources  # noqa: PLC0415
        from variantkit.builder.toolchain import Toolchain  # noqa: PLC0415
        from variantkit.builder.workshop import Workshop  # noqa: PLC0415
        from variantkit.oci.packing import QUICKEST  # noqa: PLC0415
        from variantkit.plan import Planner, Tools  # noqa: PLC0415

        sources, platform = Sources(project, engine), hosts[0].platform
        runtimes = list(sources.inputs.recipe.runtimes)
        toolchain = Toolchain(project, origin.toolchain, platform)
        toolkits = dict.fromkeys(runtimes, Tools())
        missing: dict[str, MissingToolchainError] = {}
        if any_toolchain:
            planner = Planner(sources.inputs, project.variants, platform, Tools(), toolkits)
        else:
            toolchain.kit(None)
            present = [name for name in runtimes if any(host.runtime(name) for host in hosts)]
            usable, missing = toolchain.usable_runtimes([name for name in present if choice.runtime in ("auto", name)])
            toolkits |= {name: toolchain.tools(name) for name in usable}
            planner = Planner(
                sources.inputs, project.variants, platform, toolchain.tools(None), toolkits, toolchain.name
            )
        self._planned = {planned.part.key: planned for planned in planner.candidates(hosts, choice)}
        super().__init__(home, Engine.of(sources.inputs.recipe), [each.part for each in self._planned.values()], None)
        self.unavailable = {
            name: Refusal(Cause.TOOLCHAIN, f"{error.message} {error.hint}".rstrip("."))
            for name, error in missing.items()
        }
        self._workshop = Workshop(
            sources, toolchain, project.variants, Layout(cache_directory() / "parts"), QUICKEST, reporter
        )

    def can_obtain(self, part: Part) -> bool:
        return self._workshop.can_compile(self._planned[part.key])

    def _get(self, parts: Sequence[Part]) -> list[HeldPart]:
        store.require_executable(cache_directory(), "VARIANTKIT_CACHE")
        built = self._workshop.build([self._planned[part.key] for part in parts])
        return store.fetch(self.home, self._workshop.out, [each.artifact for each in built], self._workshop.reporter)


def one_platform(hosts: Sequence[Host]) -> None:
    if len(platforms := sorted({host.platform for host in hosts})) > 1:
        raise InputError(f"One install cannot serve both {' and '.join(platforms)}.", "Use a home for each.")
