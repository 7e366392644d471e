"""The links that `variantkit link` puts on PATH, and the file that lists them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from variantkit.errors import IntegrityError
from variantkit.home.checksummed import read_checksummed, write_checksummed
from variantkit.home.current import CURRENT
from variantkit.home.ownership import trash_of
from variantkit.model.base import Format, Name, Stored
from variantkit.reporter import Reporter
from variantkit.system.files import delete_file, through_link
from variantkit.system.machine import SYSTEM

LINKED = "linked.json"


def is_same_place(first: str | Path, second: str | Path) -> bool:
    return SYSTEM.plain_path(Path(os.path.realpath(first))) == SYSTEM.plain_path(Path(os.path.realpath(second)))


class LinkedDirectory(Stored):
    directory: str
    launchers: str
    """Where its links lead. A copy of the home has the original's here, and so leaves them alone."""
    programs: tuple[Name, ...]
    """Every program that `link` tried. A link that the user deleted, or whose name was taken, is not tried again."""

    def link(self, program: str) -> Path:
        return Path(self.directory, SYSTEM.target.program_file(program))

    def _target(self, program: str) -> Path:
        return Path(self.launchers, SYSTEM.target.program_file(program))

    @property
    def _engine_directory(self) -> Path:
        return Path(self.launchers).parent

    def is_own(self, program: str) -> bool:
        target = SYSTEM.read_link(self.link(program))
        return target is not None and Path(target) == self._target(program)

    def leads_nowhere(self, program: str) -> bool:
        return not self._target(program).exists()

    def belongs_to(self, engine_directory: Path) -> bool:
        return is_same_place(self._engine_directory, engine_directory)

    @contextmanager
    def adding(self, programs: Sequence[str]) -> Iterator[list[str]]:
        """Makes the links, and yields the names that are taken. If the block fails to record them, they are removed."""
        new, taken = [program for program in programs if not self.is_own(program)], []
        launcher = through_link(self._engine_directory / CURRENT) / SYSTEM.target.launcher
        try:
            for program in new:
                try:
                    SYSTEM.make_link(self.link(program), str(self._target(program)), launcher)
                except FileExistsError:
                    taken.append(program)
            yield taken
        except BaseException:
            with suppress(OSError):
                self.remove(new)
            raise

    def remove(self, programs: Sequence[str]) -> list[Path]:
        own = [self.link(program) for program in programs if self.is_own(program)]
        for link in own:
            delete_file(link, trash_of(self._engine_directory))
        return own


class _Linked(Stored):
    format: Format = 1
    directories: tuple[LinkedDirectory, ...]


def read(engine_directory: Path, reporter: Reporter) -> list[LinkedDirectory]:
    path = engine_directory / LINKED
    try:
        return list(read_checksummed(path, _Linked, "").directories) if path.exists() else []
    except IntegrityError as error:
        reporter.warn(f"{error.message} `variantkit link {engine_directory.name}` records its links again.")
        return []


def write(engine_directory: Path, directories: Sequence[LinkedDirectory]) -> None:
    if directories:
        write_checksummed(engine_directory / LINKED, _Linked(directories=tuple(directories)))
    else:
        delete_file(engine_directory / LINKED)


def warn_of_taken(directory: str, programs: Sequence[str], reporter: Reporter) -> None:
    for program in programs:
        taken = Path(directory, SYSTEM.target.program_file(program))
        reporter.warn(f"{taken} is something else, so it stays. Use: variantkit run {program}")


def follow(engine_directory: Path, programs: Sequence[str], reporter: Reporter) -> None:
    """After a switch. A link leads to whichever install is live, so only programs that come or go need work."""
    directories = read(engine_directory, reporter)
    for place, linked in enumerate(directories):
        if linked.programs == tuple(programs) or not linked.belongs_to(engine_directory):
            continue
        followed = linked.model_copy(update={"programs": tuple(programs)})
        try:
            linked.remove([program for program in linked.programs if program not in programs])
            with linked.adding([program for program in programs if program not in linked.programs]) as taken:
                write(engine_directory, [followed if each is linked else each for each in directories])
        except OSError as error:  # the switch has happened, and the next one tries again
            reporter.warn(f"The links in {linked.directory} could not be brought up to date: {error.strerror}.")
        else:
            directories[place] = followed
            warn_of_taken(linked.directory, taken, reporter)


def remove_all(engine_directory: Path, reporter: Reporter) -> list[Path]:
    """It creates nothing, so it works on a full disk. Links that cannot be removed stay on record, for `unlink`."""
    removed, is_done = [], True
    for linked in (each for each in read(engine_directory, reporter) if each.belongs_to(engine_directory)):
        try:
            removed += linked.remove(linked.programs)
        except OSError as error:
            retry = f"variantkit unlink {engine_directory.name}"
            reporter.warn(f"Cannot remove the links in {linked.directory}: {error.strerror}. To try again: {retry}")
            is_done = False
    if is_done:
        write(engine_directory, [])
    return removed
