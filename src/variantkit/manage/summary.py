"""What `install` and `list` report of an install."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.errors import IntegrityError, VariantkitError
from variantkit.home.home import Home
from variantkit.install.activate import Installed
from variantkit.install.yanks import YankFinder
from variantkit.model.install.record import InstallRecord
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.model.release.versions import STABLE
from variantkit.repo.access import SOURCE, canonical_origin, default_reference, is_repository, open_source
from variantkit.repo.lookup import default_releases
from variantkit.reporter import Reporter
from variantkit.system.machine import own_platform


def describe_outcome(installed: Installed, home: Home) -> dict[str, Any]:
    failed = [rejection.to_json() for rejection in installed.failures]
    return describe(installed.record, home) | {"changed": installed.changed, "failed": failed, "notes": installed.notes}


def _gpu_parts(record: InstallRecord) -> list[Part]:
    """The GPU part in use, or all of them until `verify` has chosen one."""
    if record.gpu or record.proven:
        return [record.gpu] if record.gpu else []
    return record.parts_of_kind("gpu")


def describe(record: InstallRecord, home: Home) -> dict[str, Any]:
    engine, gpu, launch = record.engine, record.gpu, record.launch
    changes = record.origin.changes
    return {
        "engine": engine.name,
        "version": engine.version,
        "revision": engine.revision,
        "id": record.id,
        "live": home.live_id(engine.name) == record.id,
        "from": record.origin.reference,
        "channel": (record.origin.channel or STABLE) if is_repository(record.origin.reference) else None,
        "changes": changes.model_dump(mode="json", exclude_defaults=True) if changes else None,
        "digest": record.digest,
        "cpu": record.cpu.name,
        "cpu_levels": [level.name for level in record.levels],
        "gpu": gpu.runtime if gpu else "none",
        "gpu_parts": [part.name for part in _gpu_parts(record)],
        "devices": list(launch.gpu.proven) if launch.gpu else [],
        "env": launch.gpu.env if launch.gpu else {},
        "parts": [stored.part.name for stored in record.parts],
        "proven": record.proven,
        "bytes": sum(file.size for file in record.files),
        "launcher": str(home.launcher(engine.name)),
        "programs": list(engine.programs),
    }


@contextmanager
def _warning_of_damage(reporter: Reporter) -> Iterator[None]:
    try:
        yield
    except IntegrityError as error:
        reporter.warn(f"{error.message} {error.hint}")


def installed(home: Home, reporter: Reporter) -> list[dict[str, Any]]:
    listed, yanks = [], YankFinder(home, reporter)
    for engine in home.engines():
        if home.live_id(engine) is None:
            with _warning_of_damage(reporter):
                home.live(engine)
        for directory in home.installs(engine):
            with _warning_of_damage(reporter):
                record = home.read(directory)
                listed.append(describe(record, home) | {"yanked": yanks.reason(record)})
    return sorted(listed, key=lambda each: (each["engine"], not each["live"]))


def _offer(engine: Engine, reference: str, runtimes: Iterable[str | None], download: int | None) -> dict[str, Any]:
    offer = {"engine": engine.name, "version": engine.version, "revision": engine.revision, "from": reference}
    return offer | {"runtimes": sorted(set(filter(None, runtimes))), "bytes": download}


def available(project: Project, source: str | None, reporter: Reporter) -> list[dict[str, Any]]:
    """`bytes` is the download of a CPU install on this platform; a GPU part adds to it."""
    reference = canonical_origin(source or default_reference(load_settings(), project.variants))
    if reference == SOURCE:
        recipes = map(project.recipe, project.engines())
        return [_offer(Engine.of(recipe), SOURCE, recipe.runtimes, None) for recipe in recipes]
    offers = []
    try:
        repository = open_source(reference, load_settings(), reporter=reporter)
        for release in default_releases(repository):
            parts = [part for part in release.parts if part.platform == own_platform()]
            levels = sorted(part.download_bytes for part in parts if part.kind == "cpu")
            download = sum(part.download_bytes for part in parts if part.kind == "core") + sum(
                {*levels[:1], *levels[-1:]}
            )
            offers.append(_offer(release.engine, reference, (part.runtime for part in parts), download))
    except VariantkitError as error:
        if source:
            raise
        reporter.warn(f"Cannot list what is available. {error.message}")
    return offers
