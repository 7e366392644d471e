"""Step one: finds the hosts to install for, and the parts that are on offer. Every source of parts enters here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.errors import InputError, IntegrityError
from variantkit.home.home import Home, Seen
from variantkit.home.logins import open_origin
from variantkit.host.detect import detect
from variantkit.install.options import InstallRequest
from variantkit.install.part_source import InstalledParts, PartSource, PublishedParts
from variantkit.install.requirements import configured_trust, project_of, required_trust
from variantkit.install.yanks import warn_if_yanked
from variantkit.model.host import Host
from variantkit.model.install.preferences import Preferences
from variantkit.model.install.record import InstallRecord
from variantkit.model.install.settings import Trust
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.recipe import RecipeChanges
from variantkit.model.recipe.releases import Releases
from variantkit.model.release.part import Part, with_runtimes
from variantkit.model.release.versions import is_older_release
from variantkit.oci.repository import Repository
from variantkit.repo import lookup
from variantkit.repo.access import SOURCE, UPSTREAM, open_source
from variantkit.repo.signatures import TAMPERED
from variantkit.reporter import Reporter
from variantkit.select import Selection, Selector
from variantkit.select.fleet import common_gpu


@dataclass(frozen=True)
class Resolved:
    """A request with all that the selector needs to answer it."""

    request: InstallRequest
    variants: Variants
    hosts: Sequence[Host]
    source: PartSource
    seen_as: str | None = None
    """The name to remember the release under, if it is signed and is the newest that its repository offers."""
    yanked_past: Sequence[str] = ()
    """Newer releases that the repository has yanked."""
    repository: Repository | None = None
    extra_parts: Sequence[Part] = ()
    """Parts to include although no host selects them."""
    installed: InstallRecord | None = None
    """The install that the parts come from, when `verify` chooses among them again."""
    releases: Releases | None = None
    """What the engine's makers release, for advice when the parts come from another place."""

    @property
    def home(self) -> Home:
        return self.source.home

    @property
    def reporter(self) -> Reporter:
        return self.source.reporter

    def selectors(self) -> list[Selector]:
        request, source = self.request, self.source
        preferences = request.preferences
        if preferences.cpu:
            level = self.variants.level_named(self.hosts[0].platform, preferences.cpu)
            preferences = preferences.model_copy(update={"cpu": level})
        archives = self.releases.archives if self.releases else ()
        runtimes = (each.gpu for each in archives if each.platform == self.hosts[0].platform)
        elsewhere = dict.fromkeys(filter(None, runtimes), f"--from {UPSTREAM}")
        return [
            Selector(request.engine, host, source.candidates, self.variants, preferences, source.unavailable, elsewhere)
            for host in self.hosts
        ]

    def select(self) -> list[Selection]:
        """Step two: the selector's ranking for each host."""
        return [selector.select() for selector in self.selectors()]

    def select_measured(self, *, every_gpu: bool = False) -> list[Selection]:
        """Like `select`, but goes on until the best parts are known from their bytes."""
        while True:
            selections = self.select()
            gpus = (gpu.part for selection in selections for gpu in selection.gpus if every_gpu)
            if not self.source.measure([*self.first_choice(selections), *gpus]):
                return selections

    def all_levels(self, beside: Part) -> list[Part]:
        levels = (part for part in self.source.candidates if part.kind == "cpu" and not part.requires.unjudged)
        return [level for level in levels if (level.platform, level.family) == (beside.platform, beside.family)]

    def best_first(self, levels: Iterable[Part]) -> list[Part]:
        return sorted(levels, key=self.selectors()[0].level_order, reverse=True)

    def first_choice(self, selections: Sequence[Selection]) -> list[Part]:
        """What an install gets if each host's best candidate passes."""
        levels = [level for selection in selections for level in (selection.cpus[0], selection.baseline)]
        if self.request.preferences.all_levels:
            levels = self.all_levels(selections[0].core)
        common = common_gpu(self.selectors(), selections) if len(selections) > 1 else None
        gpus = [common] if common else [selection.gpus[0] for selection in selections if selection.gpus]
        parts = [selections[0].core, *levels, *(gpu.part for gpu in gpus), *self.extra_parts]
        return with_runtimes([*parts, *self.source.affordable_pages()], self.source.candidates)

    def preferring(self, preferences: Preferences) -> "Resolved":
        return replace(self, request=replace(self.request, preferences=preferences))


def _hosts(request: InstallRequest, variants: Variants) -> Sequence[Host]:
    platforms = sorted({host.platform for host in request.hosts})
    if len(platforms) > 1:
        raise InputError(f"One install or export cannot serve both {' and '.join(platforms)}.", "Make one for each.")
    return request.hosts or [detect(variants=variants)]


def _past_revision(request: InstallRequest, project: Project, reporter: Reporter) -> InstallRequest:
    """An upgrade leaves the version that `ENGINE@VERSION` named, once the recipe has a later one."""
    changes, engine = request.origin.changes, request.engine
    if request.version or not (changes and changes.revision):
        return request
    pinned = project.recipe(engine).version
    # Neither a commit nor a build's number can be compared with the recipe's version.
    is_comparable = changes.version and changes.version.isdecimal() == pinned.isdecimal()
    if is_comparable and not is_older_release(pinned, changes.version or ""):
        kept = RecipeChanges(options=changes.options) if changes.options else None
        return replace(request, origin=request.origin.model_copy(update={"changes": kept}))
    reporter.note(f"{engine} stays at {changes.revision}. For the recipe's {pinned}: variantkit install {engine}")
    return request


def _from_recipe(request: InstallRequest, project: Project, home: Home, reporter: Reporter, *, dry: bool) -> Resolved:
    # Imported here, so that an install from a repository does not load the builder.
    from variantkit.install.built_parts import BuiltParts, cache_builders  # noqa: PLC0415
    from variantkit.install.source_plan import SourcePlanner  # noqa: PLC0415

    request, hosts = _past_revision(request, project, reporter), _hosts(request, project.variants)
    origin, changes = request.origin, request.origin.changes
    builders = cache_builders(
        project.changing(request.engine, changes),
        request.engine,
        origin.toolchain,
        hosts[0].platform,
        reporter,
        with_page=not origin.without_page,
        is_offline=request.is_offline,
    )
    planner = SourcePlanner(
        builders, hosts, request.preferences, bool(request.hosts), request.is_offline, request.whole_gpus
    )
    # What suits another host does not depend on this machine's toolchains.
    plan = planner.for_any_machine() if dry and request.hosts else planner.plan()
    source = BuiltParts(home, builders, plan, is_offline=request.is_offline)
    if request.version not in (None, source.engine.release) and not (changes and changes.source):
        reporter.warn(f"The recipe has moved on from {request.version}, so {source.engine.tag} takes its place.")
    return Resolved(request, project.variants, hosts, source)


def _from_upstream(request: InstallRequest, project: Project, home: Home, reporter: Reporter, *, dry: bool) -> Resolved:
    from variantkit.install.upstream_parts import upstream_parts  # noqa: PLC0415 - it loads the readers of binaries

    hosts = _hosts(request, project.variants)
    source = upstream_parts(request, hosts, project, home, reporter)
    if not dry:
        # Only the core's archive says which programs the release has. Parts that no selector chooses are read too.
        choices = (*request.whole_gpus, *(each for each in [request.preferences.gpu] if each.targets))
        runtimes = {choice.runtime for choice in choices}
        source.measure([part for part in source.candidates if part.kind == "core" or part.runtime in runtimes])
    return Resolved(request, project.variants, hosts, source)


def _open(request: InstallRequest, trust: Trust, home: Home, reporter: Reporter) -> Repository:
    reference = request.origin.reference
    if request.is_offline and not reference.startswith("oci:"):
        message = f"--offline fetches nothing, and {reference} is a registry."
        raise InputError(message, "Use --from oci:DIR, which `variantkit mirror` fills, or --from source.")
    if request.is_offline and trust.identity:
        message = "--offline fetches nothing, and a keyless signature is checked against roots that cosign fetches."
        raise InputError(message, "Leave --offline out, or require a key with --key.")
    if request.is_remembered:
        return open_origin(reference, home, request.login, reporter)
    return open_source(reference, load_settings(), request.login, beside=request.beside, reporter=reporter)


def _from_repository(request: InstallRequest, variants: Variants, home: Home, reporter: Reporter) -> Resolved:
    origin = request.origin.model_copy(update={"configured_trust": configured_trust(request.origin, variants)})
    request, hosts, reference = replace(request, origin=origin), _hosts(request, variants), origin.reference
    trust = required_trust(origin, variants)
    repository = _open(request, trust, home, reporter)
    channel, seen_as = origin.channel, None
    if request.version:
        release = lookup.resolve(repository, request.engine, request.version, trust)
        warn_if_yanked(repository, release.published.engine, trust, reporter)
    else:
        name = f"{reference} {request.engine}{f'@{channel}' if channel else ''}"
        seen, seen_as = (home.seen(), name) if trust.is_set else (Seen(), None)
        release = lookup.resolve(repository, request.engine, channel, trust, seen.releases.get(name))
        if release.published.engine.release in seen.yanked.get(name, ()):
            message = f"{reference} offers {release.published.engine.tag} again, after it was yanked."
            raise IntegrityError(message, TAMPERED)
    published = release.published
    if request.digest not in (None, published.digest):
        pinned_by = "the lock says" if request.is_locked else "the install was made from"
        raise IntegrityError(
            f"{published.engine.tag} in {repository.reference} is {published.digest}; {pinned_by} {request.digest}.",
            "Nothing was unpacked. Use a repository that has the pinned release, or install the new one.",
        )
    source = PublishedParts(home, repository, release, reporter)
    return Resolved(request, variants, hosts, source, seen_as, release.yanked_past, repository)


def resolve(request: InstallRequest, home: Home, reporter: Reporter, *, dry: bool = False) -> Resolved:
    """`dry` is for a caller that will only select."""
    origin = request.origin
    project = Project.load(Path(origin.project) if origin.project else None)
    if origin.reference == SOURCE:
        resolved = _from_recipe(request, project, home, reporter, dry=dry)
    elif origin.reference == UPSTREAM:
        resolved = _from_upstream(request, project, home, reporter, dry=dry)
    else:
        resolved = _from_repository(request, project.variants, home, reporter)
    if origin.without_page:
        resolved.source.drop_page()
    has_recipe = origin.reference != UPSTREAM and request.engine in project.engines()
    return replace(resolved, releases=project.recipe(request.engine).releases) if has_recipe else resolved


def resolve_installed(record: InstallRecord, home: Home, reporter: Reporter) -> Resolved:
    """Offers this machine the parts that an install already has. All of them stay, for other machines."""
    variants = project_of(record).variants
    request = replace(InstallRequest.like(record), hosts=())
    source = InstalledParts(home, record, reporter)
    hosts = _hosts(request, variants)
    return Resolved(request, variants, hosts, source, extra_parts=source.candidates, installed=record)
