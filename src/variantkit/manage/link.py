"""`variantkit link` and `unlink`."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from variantkit.errors import InputError, VariantkitError, recordable
from variantkit.home import links
from variantkit.home.home import Home
from variantkit.home.links import LinkedDirectory, is_same_place
from variantkit.reporter import Reporter
from variantkit.system.files import TREE_ROOM, directory_if_used, user_path
from variantkit.system.machine import SYSTEM

_USUAL_DIRECTORY = "~/.local/bin"


@dataclass(frozen=True)
class Linked:
    directory: Path
    programs: Sequence[str]
    taken: Sequence[str]
    """Not linked, since the directory has something else by that name."""


def _checked(directory: Path | None, home: Home) -> Path:
    chosen = user_path(directory or _USUAL_DIRECTORY, TREE_ROOM // 2).absolute()
    recordable(f"{chosen} {home.root}")
    real = Path(os.path.realpath(chosen))
    if any(is_same_place(folder, home.root / "engines") for folder in (real, *real.parents)):
        raise InputError(f"{chosen} is among the installs themselves.", "Give --dir a directory on your PATH.")
    if os.path.lexists(chosen) and not chosen.is_dir():
        raise InputError(f"{chosen} is not a directory.", "Give --dir a directory on your PATH.")
    return chosen


def _note_what_a_shell_finds(linked: Linked, reporter: Reporter) -> None:
    if not any(is_same_place(entry, linked.directory) for entry in os.get_exec_path() if entry):
        advice = SYSTEM.target.shell.how_to_add_to_path(str(linked.directory))
        reporter.note(f"{linked.directory} is not on your PATH. {advice}")
        return
    for program in linked.programs:
        found = shutil.which(program)
        if found and not is_same_place(found, linked.directory / SYSTEM.target.program_file(program)):
            reporter.warn(f"{found} comes earlier on your PATH, so `{program}` starts that one.")


@contextmanager
def _adding_links(wanted: LinkedDirectory, earlier: Sequence[LinkedDirectory]) -> Iterator[list[str]]:
    """Gives the names that are taken. If anything fails, the new links and directories go again."""
    directory = Path(wanted.directory)
    with ExitStack() as undo:
        try:
            undo.enter_context(directory_if_used(directory))
            for old in earlier:
                # Its own links, to programs that have gone or to where the home used to be.
                old.remove(list(filter(old.leads_nowhere, old.programs)))
            taken = undo.enter_context(wanted.adding(wanted.programs))
        except OSError as error:
            message = f"Cannot make links in {directory}: {error.strerror}."
            raise VariantkitError(message, "Give --dir a directory that you can write to.") from None
        yield taken


def link(engine: str, directory: Path | None, home: Home, reporter: Reporter) -> Linked:
    home.require_installed(engine)
    chosen, engine_directory = _checked(directory, home), home.engine_directory(engine)
    with home.changing(reporter):
        programs = home.live(engine).programs
        if not programs:
            raise InputError(f"{engine} has no programs, only libraries.", "There is nothing to put on PATH.")
        known = links.read(engine_directory, reporter)
        earlier = [each for each in known if is_same_place(each.directory, chosen)]
        others = [each for each in known if each not in earlier]
        # The same home may be reached by another path, and its links keep the first.
        own = (each.launchers for each in earlier if each.belongs_to(engine_directory))
        launchers = next(own, str(engine_directory / "bin"))
        wanted = LinkedDirectory(directory=str(chosen), launchers=launchers, programs=programs)
        with _adding_links(wanted, earlier) as taken:
            if any(map(wanted.is_own, programs)):
                links.write(engine_directory, [*others, wanted])
    if len(taken) == len(programs):
        message = f"Nothing was linked: {chosen} has other programs named {', '.join(taken)}."
        raise VariantkitError(message, "Give --dir another directory, or use `variantkit run PROGRAM`.")
    links.warn_of_taken(str(chosen), taken, reporter)
    linked = Linked(SYSTEM.plain_path(chosen), [program for program in programs if program not in taken], taken)
    _note_what_a_shell_finds(linked, reporter)
    return linked


def unlink(engine: str, home: Home, reporter: Reporter) -> list[Path]:
    # The engine need not be installed: when `remove` cannot delete a link, it advises this command.
    if not (home.engine_directory(engine) / links.LINKED).exists():
        home.require_installed(engine)
        return []
    with home.changing(reporter):
        return links.remove_all(home.engine_directory(engine), reporter)
