"""Where an install's parts come from: a release, or an install that already has them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from variantkit.events import Reporter
from variantkit.install import store
from variantkit.install.home import Home
from variantkit.model.part import Engine, FileRecord, Part
from variantkit.model.record import HeldPart, Record
from variantkit.model.verdict import Refusal
from variantkit.oci.repository import Repository
from variantkit.oci.resolve import ResolvedRelease


class PartSource(ABC):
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


class PublishedParts(PartSource):
    def __init__(self, home: Home, repository: Repository, found: ResolvedRelease, reporter: Reporter) -> None:
        super().__init__(home, found.published.engine, found.available.parts, found.published.digest)
        self._repository, self._release, self._reporter = repository, found.available, reporter

    def _get(self, parts: Sequence[Part]) -> list[HeldPart]:
        return store.fetch(self.home, self._repository, self._release.artifacts_of(parts), self._reporter)


class InstalledParts(PartSource):
    def __init__(self, home: Home, record: Record) -> None:
        super().__init__(home, record.engine, [held.part for held in record.parts], record.digest)
        self._record = record

    def _get(self, parts: Sequence[Part]) -> list[HeldPart]:
        keys = {part.key for part in parts}
        return [held for held in self._record.parts if held.part.key in keys]

    def locate(self, layer: str, file: FileRecord) -> Path:  # noqa: ARG002
        return self.home.directory(self.engine.name, self._record.id) / file.path
