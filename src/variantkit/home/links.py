"""The links that `variantkit link` puts on PATH, and the file that lists them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from variantkit.errors import IntegrityError
from variantkit.home.checksummed import read_checksummed, write_checksummed
from variantkit.model.base import Format, Name, Stored
from variantkit.reporter import Reporter

LINKED = "linked.json"


class LinkedDirectory(Stored):
    directory: str
    launchers: str
    """Where its links lead. A copy of the home has the original's here, and so leaves them alone."""
    programs: tuple[Name, ...]
    """Every program that `link` tried. A link that the user deleted, or whose name was taken, is not tried again."""

    def is_own(self, program: str) -> bool:
        link = Path(self.directory, program)
        return link.is_symlink() and link.readlink() == Path(self.launchers, program)

    def belongs_to(self, engine_directory: Path) -> bool:
        return os.path.realpath(Path(self.launchers).parent) == os.path.realpath(engine_directory)

    @contextmanager
    def adding(self, programs: Sequence[str]) -> Iterator[list[str]]:
        """Makes the links, and yields the names that are taken. If the block fails to record them, they are removed."""
        new, taken = [program for program in programs if not self.is_own(program)], []
        try:
            for program in new:
                try:
                    Path(self.directory, program).symlink_to(Path(self.launchers, program))
                except FileExistsError:
                    taken.append(program)
            yield taken
        except BaseException:
            with suppress(OSError):
                self.remove(new)
            raise

    def remove(self, programs: Sequence[str]) -> list[Path]:
        own = [Path(self.directory, program) for program in programs if self.is_own(program)]
        for link in own:
            link.unlink()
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
        (engine_directory / LINKED).unlink(missing_ok=True)


def warn_of_taken(directory: str, programs: Sequence[str], reporter: Reporter) -> None:
    for program in programs:
        reporter.warn(f"{Path(directory, program)} is something else, so it stays. Use: variantkit run {program}")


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
