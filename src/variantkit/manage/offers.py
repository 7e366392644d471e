"""What `list` shows of a source of parts: what an install would get, and the other releases."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.errors import VariantkitError
from variantkit.install.upstream_default import can_compile, has_upstream
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.install.settings import Trust
from variantkit.model.release.engine import Engine
from variantkit.net.parallel import in_parallel
from variantkit.oci.repository import Repository
from variantkit.repo.access import SOURCE, UPSTREAM, canonical_origin, default_reference, open_source
from variantkit.repo.catalog import Catalog, catalogs
from variantkit.repo.lookup import default_releases
from variantkit.repo.status import find_yank
from variantkit.reporter import Reporter
from variantkit.system.machine import own_platform

_RECENT_UPSTREAM_RELEASES = 10


@dataclass(frozen=True)
class Offers:
    available: list[dict[str, Any]] = field(default_factory=list)
    """One for each engine. `bytes` is the download of a CPU install on this platform; a GPU part adds to it."""
    releases: list[dict[str, Any]] = field(default_factory=list)
    """By engine, newest first. `offered_by` has the channels whose users get that release now."""


def _offer(engine: Engine, reference: str, runtimes: Iterable[str | None], download: int | None) -> dict[str, Any]:
    offer = {"engine": engine.name, "version": engine.version, "revision": engine.revision, "from": reference}
    return offer | {"runtimes": sorted(set(filter(None, runtimes))), "bytes": download}


def _release(engine: str, release: str, **known: object) -> dict[str, Any]:
    version, _, revision = release.rpartition("-")
    usual: dict[str, object] = {"channels": [], "offered_by": [], "yanked": None, "tag": None}
    return {"engine": engine, "version": version, "revision": int(revision)} | usual | known


def _why_yanked(repository: Repository, engine: str, release: str) -> str:
    record = find_yank(repository, engine, release, Trust())
    return (record and record.reason) or "no reason is recorded"


def _releases_of(repository: Repository, catalog: Catalog) -> list[dict[str, Any]]:
    yanked = [release for release in catalog.releases if release in catalog.yanked]
    reasons = in_parallel(lambda release: _why_yanked(repository, catalog.engine, release), yanked)
    why_yanked = dict(zip(yanked, reasons, strict=True))
    heads = {channel: catalog.head(channel) for channel in catalog.channels}
    return [
        _release(
            catalog.engine,
            release,
            channels=catalog.channels_of(release),
            offered_by=[channel for channel, head in heads.items() if head == release],
            yanked=why_yanked.get(release),
        )
        for release in reversed(catalog.releases)
    ]


def _from_repository(reference: str, reporter: Reporter, *, with_releases: bool) -> Offers:
    repository, offers = open_source(reference, load_settings(), reporter=reporter), Offers()
    for release in default_releases(repository):
        parts = [part for part in release.parts if part.platform == own_platform()]
        levels = sorted(part.download_bytes for part in parts if part.kind == "cpu")
        download = sum(part.download_bytes for part in parts if part.kind == "core") + sum({*levels[:1], *levels[-1:]})
        offers.available.append(_offer(release.engine, reference, (part.runtime for part in parts), download))
    if with_releases:
        for _, catalog in sorted(catalogs(repository.tags()).items()):
            offers.releases.extend(_releases_of(repository, catalog))
    return offers


def _from_upstream(project: Project, reporter: Reporter, *, with_releases: bool) -> Offers:
    """Only releases that have an archive for this platform."""
    from variantkit.upstream.assets import Wanted  # noqa: PLC0415 - other lists need no readers of binaries
    from variantkit.upstream.finding import ReleaseFinder  # noqa: PLC0415

    wanted, offers = Wanted([own_platform()], GpuChoice(), ()), Offers()
    for name in (name for name in project.engines() if has_upstream(project, name)):
        usable = ReleaseFinder(project.recipe(name), wanted, reporter).usable()
        recent = list(islice(usable, _RECENT_UPSTREAM_RELEASES if with_releases else 1))
        for newest in recent[:1]:
            runtimes = (each.archive.gpu for each in newest.downloads)
            offers.available.append(_offer(newest.engine, UPSTREAM, runtimes, newest.downloads[0].asset.size))
        if with_releases:
            offers.releases.extend(_release(name, each.engine.release, tag=each.release.tag) for each in recent)
    return offers


def offers_of(project: Project, source: str | None, reporter: Reporter) -> Offers:
    """With no `source`, it asks the one that `install` would, and leaves the other releases out."""
    reference = canonical_origin(source or default_reference(load_settings(), project.variants))
    if reference == SOURCE and (source or can_compile(project)):
        recipes = map(project.recipe, project.engines())
        return Offers([_offer(Engine.of(recipe), SOURCE, recipe.runtimes, None) for recipe in recipes])
    try:
        if reference in (SOURCE, UPSTREAM):
            return _from_upstream(project, reporter, with_releases=bool(source))
        return _from_repository(reference, reporter, with_releases=bool(source))
    except VariantkitError as error:
        if source:
            raise
        reporter.warn(f"Cannot list what is available. {error.message}")
        return Offers()
