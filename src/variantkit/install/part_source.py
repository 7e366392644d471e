"""Where an install's parts come from: a release, or an install that already has them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from variantkit.errors import DeclinedError
from variantkit.home import store
from variantkit.home.home import Home
from variantkit.model.install.cost import GIGABYTE, Cost, rough_size
from variantkit.model.install.record import InstallRecord, StoredPart
from variantkit.model.recipe.tables import PAGE
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import FileRecord, Part
from variantkit.model.verdict import Refusal
from variantkit.net.parallel import in_parallel
from variantkit.oci.repository import Repository
from variantkit.repo.artifacts import read_part
from variantkit.repo.lookup import ResolvedRelease
from variantkit.reporter import Reporter

_ASK_ABOVE = GIGABYTE


class PartSource(ABC):
    """Offers the parts of one release, and puts those that are asked for on disk. A new source implements `_get`."""

    def __init__(
        self, home: Home, engine: Engine, candidates: Sequence[Part], digest: str | None, reporter: Reporter
    ) -> None:
        self.home = home
        self.engine = engine
        self.candidates = candidates
        self.digest = digest
        self.reporter = reporter
        self.unavailable: dict[str, Refusal] = {}
        self.has_portable_fallback = False
        self.needs_loader = engine.foreign
        self.pinned_files: Mapping[str, str] | None = None
        """For a lock file, if no index pins the release."""
        self._stored: dict[str, StoredPart] = {}
        self._announced: set[str] = set()

    @abstractmethod
    def _get(self, parts: Sequence[Part]) -> list[StoredPart]: ...

    def cost(self, parts: Sequence[Part]) -> Cost:  # noqa: ARG002
        return Cost()

    @property
    def cores(self) -> int:
        """The number of CPU cores that a build would use."""
        return 1

    def check(self, cost: Cost) -> None:  # noqa: B027
        """Raises if this machine lacks the disk, the memory or the network for it."""

    def announce(self, parts: Sequence[Part]) -> None:
        """Says what the parts will cost, once for each, and asks if that is much."""
        new = [part for part in parts if part.key not in self._announced]
        cost = self.cost(new)
        self.check(cost)
        for verb, phrase in cost.described(self.cores).items():
            self.reporter.note(f"To {verb}: {phrase}.")
        question = f"Download {rough_size(cost.download_bytes)}?"
        if cost.download_bytes > _ASK_ABOVE and not self.reporter.confirm(question):
            raise DeclinedError("The download was declined, and nothing was changed.", "--gpu none needs the least.")
        self._announced.update(part.key for part in new)

    def fetch_optional(self) -> bool:
        """Fetches optional inputs, such as the TLS library. True if one is missing, so the candidates have changed."""
        return False

    def unmeasured(self, parts: Sequence[Part]) -> list[Part]:  # noqa: ARG002
        """Those of the parts that are known only by an archive's name."""
        return []

    def measure(self, parts: Sequence[Part]) -> bool:  # noqa: ARG002
        """Replaces the unmeasured ones among the parts. True if the candidates have changed."""
        return False

    def obtain(self, parts: Sequence[Part]) -> list[StoredPart]:
        """The parts on disk, with their measured requirements."""
        if missing := [part for part in parts if part.key not in self._stored]:
            complete = self._completion(missing)
            self.announce(missing)
            self._stored |= {stored.part.key: complete(stored) for stored in self._get(missing)}
        return [self._stored[part.key] for part in parts]

    def _completion(self, parts: Sequence[Part]) -> Callable[[StoredPart], StoredPart]:
        """The function that adds the loader to packed binaries. Raises, before any download, if that is impossible."""
        if not self.needs_loader:
            return lambda stored: stored
        # Reading binaries takes imports that no other install needs.
        from variantkit.install.packed import LoaderAdder  # noqa: PLC0415

        adder = LoaderAdder(self.home, self.engine, self.locate)
        for core in (part for part in parts if part.kind == "core"):
            adder.needs_beside(core)
        return adder.completed

    def affordable_pages(self) -> list[Part]:
        """The engine's web page, if it has one and nothing is known to stand in its way."""
        return [part for part in self.candidates if part.kind == PAGE]

    def obtain_pages(self) -> list[StoredPart]:
        return self.obtain(self.affordable_pages())

    def drop_page(self) -> None:
        self.candidates = [part for part in self.candidates if part.kind != PAGE]

    def can_obtain(self, part: Part) -> bool:  # noqa: ARG002
        return True

    def locate(self, layer: str, file: FileRecord) -> Path:
        return store.layer_directory(self.home, layer) / file.path


class PublishedParts(PartSource):
    def __init__(self, home: Home, repository: Repository, found: ResolvedRelease, reporter: Reporter) -> None:
        super().__init__(home, found.published.engine, found.available.parts, found.published.digest, reporter)
        self._repository, self._release = repository, found.available
        self._read: dict[str, store.PartContents] = {}

    def _contents(self, parts: Sequence[Part]) -> list[store.PartContents]:
        unread = self._release.artifacts_of(part for part in parts if part.key not in self._read)
        read = in_parallel(lambda artifact: read_part(self._repository, artifact), unread, workers=8)
        for artifact, contents in zip(unread, read, strict=True):
            self._read[artifact.part.key] = contents
        return [self._read[part.key] for part in parts]

    def cost(self, parts: Sequence[Part]) -> Cost:
        sizes = [store.download_size(self.home, self._repository, manifest) for manifest, _ in self._contents(parts)]
        return Cost({part.name: size for part, size in zip(parts, sizes, strict=True) if size})

    def _get(self, parts: Sequence[Part]) -> list[StoredPart]:
        return store.fetch(self.home, self._repository, self._contents(parts), self.reporter)


class InstalledParts(PartSource):
    def __init__(self, home: Home, record: InstallRecord, reporter: Reporter) -> None:
        super().__init__(home, record.engine, [stored.part for stored in record.parts], record.digest, reporter)
        self._record = record
        self.needs_loader = not record.has_loader

    def _get(self, parts: Sequence[Part]) -> list[StoredPart]:
        keys = {part.key for part in parts}
        return [stored for stored in self._record.parts if stored.part.key in keys]

    def locate(self, layer: str, file: FileRecord) -> Path:
        if any(layer in stored.layers for stored in self._record.parts):
            return self.home.directory(self.engine.name, self._record.id) / file.path
        return super().locate(layer, file)
