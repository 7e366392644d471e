"""$VARIANTKIT_HOME. One link says which install is live, so a switch is all or nothing."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints

from variantkit.config.project import Project
from variantkit.config.settings import home_directory
from variantkit.errors import InputError, IntegrityError
from variantkit.home import current, links
from variantkit.home.checksummed import read_checksummed, write_checksummed
from variantkit.home.ownership import PENDING, delete_files, entries, files_of_install, remove_if_empty
from variantkit.launcher import RECORD
from variantkit.launcher.script import CONF
from variantkit.model.base import Format, Stored, nearest
from variantkit.model.install.record import InstallRecord, Origin
from variantkit.reporter import Reporter
from variantkit.system.files import delete_file, flush, locked, move_directory, remove_temporaries, through_link
from variantkit.system.machine import SYSTEM

_RELEASE = r"[0-9][A-Za-z0-9._]*-[0-9]+"
_INSTALL_NAME = re.compile(rf"([0-9]+)-{_RELEASE}")


class Seen(Stored):
    """The newest signed release that each repository has offered."""

    format: Format = 1
    releases: dict[str, Annotated[str, StringConstraints(pattern=rf"^{_RELEASE}$")]] = Field(default={})
    yanked: dict[str, tuple[str, ...]] = Field(default={}, description="Releases that it has withdrawn since.")


def _number(name: str) -> int:
    """An install's place in the order in which they were made; 0 for another name."""
    found = _INSTALL_NAME.fullmatch(name)
    return int(found[1]) if found else 0


def _is_install(path: Path) -> bool:
    is_marked = any((path / name).is_file() for name in (RECORD, CONF, PENDING))
    return is_marked and bool(_number(path.name)) and not path.is_symlink()


def _way_out(engine: str) -> str:
    return f"Run `variantkit install {engine}` again, or `variantkit rollback {engine}` for an earlier install."


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def default(cls) -> "Home":
        return cls(home_directory())

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def temporary(self) -> Path:
        return self.root / "tmp"

    def engine_directory(self, engine: str) -> Path:
        return self.root / "engines" / engine

    def launcher(self, engine: str) -> Path:
        return SYSTEM.plain_path(self.engine_directory(engine) / SYSTEM.target.launcher)

    def directory(self, engine: str, install: str) -> Path:
        return self.engine_directory(engine) / "installs" / install

    def folders(self) -> list[str]:
        """Every name under engines/, whoever made it."""
        return [path.name for path in entries(self.root / "engines") if path.is_dir()]

    def installs(self, engine: str) -> list[Path]:
        """Oldest first."""
        found = filter(_is_install, entries(self.engine_directory(engine) / "installs"))
        return sorted(found, key=lambda path: _number(path.name))

    def _is_installed(self, engine: str) -> bool:
        """True even if `current` or a launcher is lost. The engine is then damaged, and `gc` must keep it."""
        directory = self.engine_directory(engine)
        if current.is_own(directory / current.CURRENT):
            return True
        has_links = os.path.lexists(directory / current.CURRENT) or any(map(current.is_own, entries(directory)))
        return has_links and any(not (path / PENDING).exists() for path in self.installs(engine))

    def engines(self) -> list[str]:
        return list(filter(self._is_installed, self.folders()))

    def read(self, directory: Path) -> InstallRecord:
        engine = directory.parents[1].name
        record = read_checksummed(directory / RECORD, InstallRecord, _way_out(engine))
        if (record.engine.name, record.id) != (engine, directory.name) or not record.is_consistent:
            raise IntegrityError(f"{directory / RECORD} is damaged: it is not this install's record.", _way_out(engine))
        return record

    def find(self, directory: Path) -> InstallRecord | None:
        with suppress(IntegrityError):
            return self.read(directory)
        return None

    def live_id(self, engine: str) -> str | None:
        """None if `current` leads to no install."""
        pointer = self.engine_directory(engine) / current.CURRENT
        name = Path(os.path.realpath(through_link(pointer))).name
        if name == current.CURRENT:  # a copy of the home that followed links
            with suppress(IntegrityError):
                name = read_checksummed(pointer / RECORD, InstallRecord, "").id
        return name if _is_install(self.directory(engine, name)) else None

    def engine_named(self, text: str) -> str:
        return text if text in self.engines() else Project.load().engine_named(text)

    def require_installed(self, engine: str) -> None:
        engines = self.engines()
        if engine not in engines:
            near = nearest(engine, engines)
            hint = f"Did you mean '{near}'?" if near else f"Run: variantkit install {engine}"
            raise InputError(f"{engine} is not installed in {self.root}.", hint)

    def live(self, engine: str) -> InstallRecord:
        self.require_installed(engine)
        install = self.live_id(engine)
        if install is None:
            pointer = self.engine_directory(engine) / current.CURRENT
            raise IntegrityError(f"{pointer} does not lead to an install.", _way_out(engine))
        return self.read(self.directory(engine, install))

    def find_live(self, engine: str) -> InstallRecord | None:
        """None also for a damaged one, which a new install is free to replace."""
        install = self.live_id(engine)
        return self.find(self.directory(engine, install)) if install else None

    def latest(self, engine: str) -> InstallRecord | None:
        """The live install or, if its record is damaged, the newest that can be read."""
        installs = self.installs(engine) if self._is_installed(engine) else []
        return self.find_live(engine) or next(filter(None, map(self.find, reversed(installs))), None)

    def earlier(self, engine: str) -> Path | None:
        """What `rollback` goes to: the install that the live one replaced or, where that is lost, the one below."""
        live, install = self.find_live(engine), self.live_id(engine)
        if not self._is_installed(engine) or (live and live.previous is None):
            return None
        if live and live.previous and _is_install(self.directory(engine, live.previous)):
            return self.directory(engine, live.previous)
        older = [path for path in self.installs(engine) if install is None or _number(path.name) < _number(install)]
        return next(filter(self.find, reversed(older)), None)

    def next_id(self, engine: str, release: str) -> str:
        taken = (_number(path.name) for path in entries(self.engine_directory(engine) / "installs"))
        return f"{max(taken, default=0) + 1}-{release}"

    @contextmanager
    def changing(self, reporter: Reporter) -> Iterator[None]:
        """One command changes a home at a time. It clears up after any that was killed, and after its own failure."""
        with locked(self.root / "lock", reporter):
            self._clear_up()
            try:
                yield
            except BaseException:
                with suppress(OSError):
                    self._clear_up()
                raise

    def _clear_up(self) -> None:
        for directory in (self.root, self.temporary):
            remove_temporaries(directory)
        for engine in self.folders():
            current.remove_leftovers(self.engine_directory(engine))
            for directory in self.installs(engine):
                remove_temporaries(directory)
            self._finish_or_delete_pending(engine)

    def _finish_or_delete_pending(self, engine: str) -> None:
        for directory in (path for path in self.installs(engine) if (path / PENDING).exists()):
            if directory.name == self.live_id(engine):
                delete_file(directory / PENDING)
                continue
            if not self._is_installed(engine):
                current.remove(self.engine_directory(engine), None)
            self.delete(directory)

    def switch(self, engine: str, install: str, reporter: Reporter) -> None:
        directory = self.directory(engine, install)
        current.point_to(directory, self.find(directory), self.find_live(engine), reporter)
        if live := self.find_live(engine):
            links.follow(self.engine_directory(engine), live.programs, reporter)

    def add_and_switch(self, staged: Path, record: InstallRecord, reporter: Reporter) -> None:
        (staged / PENDING).touch()
        write_checksummed(staged / RECORD, record)
        for path in (*(staged / file.path for file in record.generated), staged / "lib", staged):
            flush(path)
        final = self.directory(record.engine.name, record.id)
        final.parent.mkdir(parents=True, exist_ok=True)
        move_directory(staged, final, first=(PENDING, RECORD))
        flush(final.parent)
        self.switch(record.engine.name, record.id, reporter)
        delete_file(final / PENDING)

    def amend(self, record: InstallRecord, origin: Origin) -> InstallRecord:
        """Changes the requirements that later installs inherit, and no other file. The home must be locked."""
        amended = record.model_copy(update={"origin": origin})
        if amended != record:
            write_checksummed(self.directory(record.engine.name, record.id) / RECORD, amended)
        return amended

    def delete(self, install: Path) -> int:
        """Returns the bytes freed. A user's files in it stay."""
        freed = delete_files(install, files_of_install(install, self.find(install)), self.temporary)
        remove_if_empty(install.parent, install.parents[1])
        return freed

    def seen(self) -> Seen:
        path = self.root / "seen.json"
        way_out = "Delete that file, to forget which signed releases were seen."
        return read_checksummed(path, Seen, way_out) if path.exists() else Seen()

    def remember(self, name: str, release: str, yanked: Sequence[str] = ()) -> None:
        seen = self.seen()
        all_yanked = dict(seen.yanked)
        if yanked:
            all_yanked |= {name: tuple(sorted({*all_yanked.get(name, ()), *yanked}))}
        remembered = Seen(releases=seen.releases | {name: release}, yanked=all_yanked)
        write_checksummed(self.root / "seen.json", remembered)
