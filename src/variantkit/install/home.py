"""$VARIANTKIT_HOME. One symbolic link says which install is live, so a switch is all or nothing."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, ValidationError

from variantkit.config.settings import home_directory
from variantkit.errors import InputError, IntegrityError
from variantkit.events import Reporter
from variantkit.files import flush, locked, replacing, scratch_directory, write_atomically
from variantkit.install.launcher import CONF
from variantkit.model.base import Format, Name, Stored, suggest
from variantkit.model.record import Record

RECORD = "install.json"
_PENDING = "pending"


class Seen(Stored):
    """The newest signed release that each repository has offered."""

    format: Format = 1
    releases: dict[str, Name] = Field(default={})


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
        return self.engine_directory(engine) / "run.sh"

    def directory(self, engine: str, install: str) -> Path:
        return self.engine_directory(engine) / "installs" / install

    def engines(self) -> list[str]:
        return sorted(link.parent.name for link in self.root.glob("engines/*/current"))

    def installs(self, engine: str = "*") -> list[Path]:
        return sorted(self.root.glob(f"engines/{engine}/installs/*"))

    def read(self, directory: Path) -> Record:
        try:
            return Record.model_validate_json((directory / RECORD).read_bytes())
        except (OSError, ValidationError) as error:
            cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error.strerror
            raise IntegrityError(f"Cannot read {directory / RECORD}: {cause}.", "Install the engine again.") from None

    def live(self, engine: str) -> Record:
        if engine not in self.engines():
            hint = f"Run: variantkit install {engine}"
            near = suggest(engine, self.engines())
            raise InputError(f"{engine} is not installed in {self.root}.", near if "mean" in near else hint)
        return self.read(self.engine_directory(engine) / "current")

    def find_live(self, engine: str) -> Record | None:
        """None also for a damaged one, which a new install is free to replace."""
        with suppress(InputError, IntegrityError):
            return self.live(engine)
        return None

    def live_id(self, engine: str) -> str:
        return (self.engine_directory(engine) / "current").resolve().name

    def next_id(self, engine: str, release: str) -> str:
        numbers = (path.name.partition("-")[0] for path in self.installs(engine))
        return f"{max((int(number) for number in numbers if number.isdecimal()), default=0) + 1}-{release}"

    @contextmanager
    def changing(self, reporter: Reporter) -> Iterator[None]:
        """One command changes a home at a time, and first clears up after any that was killed."""
        with locked(self.root / "lock", reporter):
            shutil.rmtree(self.temporary, ignore_errors=True)
            for leftover in (*self.root.glob("engines/*/.*.tmp"), *self.root.glob(".*.tmp")):
                leftover.unlink()
            for marker in list(self.root.glob(f"engines/*/installs/*/{_PENDING}")):
                if marker.parent.name == self.live_id(marker.parents[2].name):
                    marker.unlink()
                else:
                    self.discard(marker.parent)
            yield

    def _link(self, link: Path, target: str) -> None:
        if link.is_dir() and not link.is_symlink():
            self.discard(link)  # a copy of the home that followed links
        with replacing(link) as temporary:
            temporary.symlink_to(target)

    def switch(self, engine: str, install: str) -> None:
        directory = self.engine_directory(engine)
        self._link(directory / "run.sh", "current/run.sh")
        self._link(directory / "bin", "current/bin")
        self._link(directory / "current", f"installs/{install}")
        flush(directory)

    def activate(self, staged: Path, record: Record) -> None:
        (staged / _PENDING).touch()
        write_atomically(staged / RECORD, record.model_dump_json(indent=1, exclude_none=True).encode())
        for path in (*(staged / file.path for file in record.generated), staged / "lib", staged):
            flush(path)
        final = self.directory(record.engine.name, record.id)
        final.parent.mkdir(parents=True, exist_ok=True)
        staged.rename(final)
        flush(final.parent)
        self.switch(record.engine.name, record.id)
        (final / _PENDING).unlink()

    def discard(self, path: Path) -> None:
        """Moved aside first, so that nothing half deleted keeps its name."""
        with scratch_directory(self.temporary) as scratch:
            path.rename(scratch / "discarded")

    def is_running(self, directory: Path) -> bool:
        """The loader holds a shared lock on its conf file for as long as the engine runs."""
        try:
            with (directory / CONF).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError:
            return False
        # Binaries from `pack` have no such loader.
        return any(program.is_relative_to(directory.resolve()) for program in _running_programs())

    def seen(self) -> Seen:
        path = self.root / "seen.json"
        try:
            return Seen.model_validate_json(path.read_bytes()) if path.exists() else Seen()
        except ValidationError:
            raise IntegrityError(f"{path} is damaged.", "Delete it to forget which releases were seen.") from None

    def remember(self, name: str, release: str) -> None:
        seen = Seen(releases=self.seen().releases | {name: release})
        write_atomically(self.root / "seen.json", seen.model_dump_json(indent=1).encode())


def _running_programs() -> Iterator[Path]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            yield (process / "exe").readlink()
