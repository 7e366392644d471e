"""Step five: an assembled directory becomes the live install."""

from collections.abc import Sequence

from variantkit.home import store
from variantkit.install.assemble import aliases, assembled
from variantkit.install.part_source import PartSource
from variantkit.install.resolve import Resolved
from variantkit.launcher.loader_settings import conf
from variantkit.launcher.script import CONF, generated_files
from variantkit.model.base import digest_of
from variantkit.model.host import Host
from variantkit.model.install.record import InstallPlan, InstallRecord
from variantkit.model.release.part import FileRecord
from variantkit.reporter import Reporter


def record_of(contents: InstallPlan, resolved: Resolved, prepared_for: Sequence[Host] = ()) -> InstallRecord:
    request, source = resolved.request, resolved.source
    return InstallRecord(
        id=source.home.next_id(request.engine, source.engine.release),
        engine=contents.engine,
        parts=contents.parts,
        launch=contents.launch,
        digest=source.digest,
        origin=request.origin,
        request=request.preferences,
        hosts=tuple(prepared_for),
        proven=not request.hosts,
    )


def _placed(record: InstallRecord, install: str, previous: str | None) -> InstallRecord:
    generated = tuple(
        FileRecord(path=path, size=len(text.encode()), digest=digest_of(text.encode()), executable=path != CONF)
        for path, text in generated_files(record, install).items()
    )
    generated += tuple(file.model_copy(update={"path": path}) for path, file in aliases(record).items())
    return record.model_copy(update={"id": install, "previous": previous, "generated": generated})


def _is_prepared_again(record: InstallRecord, live: InstallRecord) -> bool:
    """With a table, `verify` changes nothing that a launch reads, so its proof holds for an equal install."""
    tested = {"launch": live.launch, "proven": live.proven, "parts": live.parts}
    has_same_files = set(record.files) <= set(live.files)
    has_same_table = record.launch.table is not None and conf(record) == conf(live)
    is_same = (
        has_same_files and has_same_table and _placed(record.model_copy(update=tested), live.id, live.previous) == live
    )
    return is_same and not record.proven


def activate(record: InstallRecord, source: PartSource, reporter: Reporter) -> tuple[InstallRecord, bool]:
    """Returns the live install and whether it is new: an equal, intact one stays. The home must be locked."""
    home, engine = source.home, record.engine.name
    live, earlier = home.find_live(engine), home.earlier(engine)
    previous = earlier.name if earlier else None
    if live and not store.damaged(home.directory(engine, live.id), live.files):
        if _placed(record, live.id, live.previous) == live or _is_prepared_again(record, live):
            home.switch(engine, live.id, reporter)
            return live, False
        previous = live.id
    record = _placed(record, record.id, previous)
    with assembled(record, source, record.id) as directory:
        home.add_and_switch(directory, record, reporter)
    return record, True
