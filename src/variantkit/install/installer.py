"""`select` and `install`: from a request to a live, proven engine."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.errors import InputError, IntegrityError
from variantkit.events import Reporter
from variantkit.host.detect import detect
from variantkit.install import fleet, store
from variantkit.install.home import Home
from variantkit.install.inference import check_models
from variantkit.install.launcher import needs_search_path
from variantkit.install.staging import staged, with_generated
from variantkit.install.supply import ReleaseSupply, Supply
from variantkit.install.trials import Trials
from variantkit.model.host import Host
from variantkit.model.record import Launch, Origin, Record
from variantkit.model.request import Request
from variantkit.model.settings import Trust
from variantkit.oci.credentials import Credentials
from variantkit.oci.reference import SOURCE, open_source, trust_for
from variantkit.oci.resolve import resolve
from variantkit.select import Rejection, Selection, Selector


@dataclass(frozen=True)
class Wish:
    """What to install."""

    engine: str
    origin: Origin
    request: Request
    version: str | None = None
    digest: str | None = None
    """The index that a lock file, or an install that is being mended, demands."""
    is_locked: bool = False
    hosts: Sequence[Host] = ()
    """Other machines to install for; none means this one."""
    models: Sequence[Path] = ()
    login: Credentials | None = None

    def project(self) -> Project:
        return Project.load(Path(self.origin.project) if self.origin.project else None)


@dataclass(frozen=True)
class Installed:
    record: Record
    launcher: Path
    changed: bool
    failures: Sequence[Rejection] = ()
    """Candidates that ranked higher and did not pass."""
    notes: Sequence[str] = ()


@dataclass
class Installer:
    wish: Wish
    home: Home
    reporter: Reporter
    project: Project = field(init=False)
    hosts: Sequence[Host] = field(init=False)

    def __post_init__(self) -> None:
        self.project = self.wish.project()
        self.hosts = self.wish.hosts or [detect()]
        if len(platforms := sorted({host.platform for host in self.hosts})) > 1:
            raise InputError(f"One install cannot serve both {' and '.join(platforms)}.", "Use a home for each.")

    def _trust(self) -> Trust:
        origin = self.wish.origin
        return origin.trust or trust_for(origin.reference, load_settings(), self.project.variants)

    @property
    def _seen_name(self) -> str:
        return f"{self.wish.origin.reference} {self.wish.engine}"

    def _from_source(self, *, any_toolchain: bool) -> Supply:
        from variantkit.install import from_source  # noqa: PLC0415 - a download need not import the disassemblers

        wish, platform = self.wish, self.hosts[0].platform
        if wish.origin.trust:
            raise InputError("A build from source has no signature to check.", "Add --from REF.")
        workshop = from_source.workshop_for(self.project, wish.engine, wish.origin.toolchain, platform, self.reporter)
        supply = from_source.SourceSupply(
            self.home, workshop, self.hosts, wish.request.gpu, any_toolchain=any_toolchain
        )
        if wish.version not in (None, supply.engine.version, supply.engine.release):
            message = f"The recipe builds {supply.engine.tag}, not {wish.version}."
            raise InputError(message, "Install that version from a registry, with --from REF.")
        return supply

    def supply(self, *, any_toolchain: bool = False) -> Supply:
        wish = self.wish
        if wish.origin.reference == SOURCE:
            return self._from_source(any_toolchain=any_toolchain)
        repository = open_source(wish.origin.reference, load_settings(), wish.login, reporter=self.reporter)
        trust = self._trust()
        seen = self.home.seen().releases.get(self._seen_name) if trust.is_set else None
        found = resolve(repository, wish.engine, wish.version, trust, seen)
        if wish.digest not in (None, found.published.digest):
            raise IntegrityError(
                f"{found.published.engine.tag} in {repository.reference} is {found.published.digest}; "
                f"{'the lock says' if wish.is_locked else 'the install was made from'} {wish.digest}.",
                "Nothing was unpacked. Use a repository that has the pinned release, or install the new one.",
            )
        return ReleaseSupply(self.home, repository, found, self.reporter)

    def selections(self, supply: Supply) -> list[Selection]:
        request, variants = self.wish.request, self.project.variants
        if request.cpu:
            request = request.model_copy(update={"cpu": variants.level_named(self.hosts[0].platform, request.cpu)})
        return [
            Selector(self.wish.engine, host, supply.candidates, variants, request, supply.unavailable).select()
            for host in self.hosts
        ]

    def select(self) -> Selection:
        """For another host, this machine's toolchains are beside the point."""
        return self.selections(self.supply(any_toolchain=bool(self.wish.hosts)))[0]

    def trials(self, supply: Supply) -> Trials:
        template = Record(
            id=self.home.next_id(self.wish.engine, supply.engine.release),
            engine=supply.engine,
            digest=supply.digest,
            origin=self.wish.origin,
            request=self.wish.request,
            parts=(),
            launch=Launch(cpus=()),
        )
        return Trials(template, supply, self.project.variants, self.reporter, self.wish.models)

    def install(self) -> Installed:
        wish = self.wish
        if wish.hosts and wish.models:
            raise InputError(
                "--model runs the engine here, and --host installs for elsewhere.", "Use `verify --model` there."
            )
        supply = self.supply()
        check_models(supply.engine, wish.models)
        selections = self.selections(supply)
        store.require_executable(self.home.root, "VARIANTKIT_HOME")
        for warning in dict.fromkeys(warning for selection in selections for warning in selection.warnings):
            self.reporter.warn(f"{warning}.")
        with self.home.changing(self.reporter):
            trials = self.trials(supply)
            record = (
                fleet.prepare(self.hosts, selections, trials)
                if wish.hosts
                else trials.run(selections[0], self.hosts[0])
            )
            if wish.origin.reference != SOURCE and wish.version is None and self._trust().is_set:
                self.home.remember(self._seen_name, supply.engine.release)
            live, changed = commit(record, supply, self.reporter)
        return Installed(live, self.home.launcher(wish.engine), changed, trials.failures, trials.notes)


def commit(record: Record, supply: Supply, reporter: Reporter) -> tuple[Record, bool]:
    """Makes `record` live, unless the live install is the same and intact. The home must be locked."""
    home, engine = supply.home, record.engine.name
    if needs_search_path(record) and re.search("[:;]", str(home.root)):
        raise InputError(
            f"{home.root} has ':' or ';' in it, which a library search path cannot hold.", "Move the home."
        )
    earlier = home.earlier(engine)
    previous = earlier.name if earlier else None
    if live := home.find_live(engine):
        is_intact = not store.damaged(home.directory(engine, live.id), live.files)
        if is_intact and with_generated(record.model_copy(update={"id": live.id, "previous": live.previous})) == live:
            home.switch(engine, live.id, reporter)
            return live, False
        previous = live.id if is_intact else previous
    record = with_generated(record.model_copy(update={"previous": previous}))
    with staged(record, supply) as root:
        home.activate(root, record, reporter)
    return record, True
