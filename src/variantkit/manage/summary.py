"""What `install` and `list` report of an install."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from variantkit.errors import IntegrityError
from variantkit.home.home import Home
from variantkit.install.activate import Installed
from variantkit.install.yanks import YankFinder
from variantkit.model.install.record import InstallRecord
from variantkit.model.release.part import Part
from variantkit.model.release.versions import STABLE
from variantkit.repo.access import is_repository
from variantkit.reporter import Reporter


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
