"""The releases that `list --from REF` shows."""

from typing import Any

from variantkit.config.settings import load_settings
from variantkit.model.install.settings import Trust
from variantkit.net.parallel import in_parallel
from variantkit.oci.repository import Repository
from variantkit.repo.access import SOURCE, canonical_origin, open_source
from variantkit.repo.catalog import Catalog, catalogs
from variantkit.repo.status import find_yank
from variantkit.reporter import Reporter


def _why_yanked(repository: Repository, engine: str, release: str) -> str:
    record = find_yank(repository, engine, release, Trust())
    return (record and record.reason) or "no reason is recorded"


def _releases_of(repository: Repository, catalog: Catalog) -> list[dict[str, Any]]:
    yanked = [release for release in catalog.releases if release in catalog.yanked]
    reasons = in_parallel(lambda release: _why_yanked(repository, catalog.engine, release), yanked)
    why_yanked = dict(zip(yanked, reasons, strict=True))
    heads = {channel: catalog.head(channel) for channel in catalog.channels}
    return [
        {
            "engine": catalog.engine,
            "version": release.rpartition("-")[0],
            "revision": int(release.rpartition("-")[2]),
            "channels": catalog.channels_of(release),
            "offered_by": [channel for channel, head in heads.items() if head == release],
            "yanked": why_yanked.get(release),
        }
        for release in reversed(catalog.releases)
    ]


def releases(source: str, reporter: Reporter) -> list[dict[str, Any]]:
    """By engine, newest first. `offered_by` has the channels whose users get that release now."""
    reference = canonical_origin(source)
    if reference == SOURCE:
        return []
    repository = open_source(reference, load_settings(), reporter=reporter)
    by_engine = catalogs(repository.tags())
    return [each for engine in sorted(by_engine) for each in _releases_of(repository, by_engine[engine])]
