"""Finds an install's damaged files, and puts the same bytes back."""

from dataclasses import replace

from variantkit.errors import IntegrityError
from variantkit.home import current, store
from variantkit.home.home import Home
from variantkit.install.activate import make_live
from variantkit.install.assemble import assembling
from variantkit.install.driver import install_resolved
from variantkit.install.options import InstallRequest
from variantkit.install.part_source import InstalledParts, PartSource
from variantkit.install.resolve import resolve
from variantkit.model.install.record import InstallRecord
from variantkit.repo.access import is_repository
from variantkit.reporter import Reporter


def damaged_paths(record: InstallRecord, home: Home) -> list[str]:
    """Files of the live install or, if those are whole, the links that lead to its launchers."""
    engine = record.engine.name
    if damaged := store.damaged(home.directory(engine, record.id), record.files):
        return damaged
    launchers = [file for file in record.generated if file.path.partition("/")[0] in current.NAMES]
    unreachable = store.damaged(home.engine_directory(engine), launchers)
    return list(dict.fromkeys(path.partition("/")[0] for path in unreachable))


def relink_only_install(engine: str, home: Home, reporter: Reporter) -> bool:
    """Restores a lost `current`. Among several installs nothing tells which was live, so that is left to the user."""
    home.require_installed(engine)
    if home.live_id(engine) or len(home.installs(engine)) != 1:
        return False
    with home.changing(reporter):
        for directory in home.installs(engine):
            home.switch(engine, home.read(directory).id, reporter)
    return True


def _reassemble(record: InstallRecord, source: PartSource) -> InstallRecord:
    parts = tuple(source.obtain([stored.part for stored in record.parts]))
    if parts != record.parts and not record.engine.foreign:
        source.reporter.warn(f"{record.engine.name} was built again, and the new files differ from the installed ones.")
    restored = record.model_copy(update={"parts": parts})
    with assembling(source, source.home.next_id(record.engine.name, record.engine.release)) as directory:
        directory.update(restored)
        return make_live(directory, restored)


def repair(record: InstallRecord, home: Home, reporter: Reporter, *, is_offline: bool) -> InstallRecord:
    engine = record.engine.name
    damaged = set(store.damaged(home.directory(engine, record.id), record.files))
    if damaged <= {file.path for file in record.generated}:
        with home.changing(reporter):
            if damaged:
                return _reassemble(record, InstalledParts(home, record, reporter))
            home.switch(engine, record.id, reporter)
            return record
    resolved = resolve(replace(InstallRequest.same_as(record), is_offline=is_offline), home, reporter)
    source = resolved.source
    runtimes = {stored.part.runtime for stored in record.parts if stored.part.runtime}
    source.measure([part for part in source.candidates if part.runtime in runtimes])
    offered = {part.key for part in source.candidates}
    absent = [stored.part.name for stored in record.parts if stored.part.key not in offered]
    if not absent:
        with home.changing(reporter):
            return _reassemble(record, source)
    if is_repository(record.origin.reference):
        message = f"{record.origin.reference} no longer holds {', '.join(absent)} of {record.engine.tag}."
        raise IntegrityError(message, f"Mirror them there again, or run: variantkit upgrade {engine}")
    reporter.warn(f"The recipe or this machine has changed since {engine} was installed, so it is installed anew.")
    return install_resolved(resolved).record
