"""Step five: an assembled directory becomes the live install."""

from collections.abc import Sequence

from variantkit.events import Reporter
from variantkit.install import store
from variantkit.install.aliases import aliases
from variantkit.install.assemble import assembled
from variantkit.install.launcher import CONF, generated_files
from variantkit.install.loader_settings import conf
from variantkit.install.part_source import PartSource
from variantkit.install.resolve import Resolved
from variantkit.model.base import digest_of
from variantkit.model.host import Host
from variantkit.model.part import FileRecord
from variantkit.model.record import Contents, Record


def record_of(contents: Contents, resolved: Resolved, prepared_for: Sequence[Host] = ()) -> Record:
    request, source = resolved.request, resolved.source
    return Record(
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


def _placed(record: Record, install: str, previous: str | None) -> Record:
    generated = tuple(
        FileRecord(path=path, size=len(text.encode()), digest=digest_of(text.encode()), executable=path != CONF)
        for path, text in generated_files(record, install).items()
    )
    generated += tuple(file.model_copy(update={"path": path}) for path, file in aliases(record).items())
    return record.model_copy(update={"id": install, "previous": previous, "generated": generated})


def _is_prepared_again(record: Record, live: Record) -> bool:
    """With a table, `verify` changes nothing that a launch reads, so its proof holds for an equal install."""
    tested = {"launch": live.launch, "proven": live.proven, "parts": live.parts}
    has_same_files = set(record.files) <= set(live.files)
    has_same_table = record.launch.table is not None and conf(record) == conf(live)
    is_same = (
        has_same_files and has_same_table and _placed(record.model_copy(update=tested), live.id, live.previous) == live
    )
    return is_same and not record.proven


def activate(record: Record, source: PartSource, reporter: Reporter) -> tuple[Record, bool]:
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
