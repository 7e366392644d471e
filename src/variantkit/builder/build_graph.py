"""What ninja knows of a configured tree."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from variantkit.errors import BuildError
from variantkit.system.processes import run

_DEPENDENCY_FILE = re.compile(r" -MD -MT \S+ -MF \S+")
_OWNER = re.compile(r"CMakeFiles/([^/]+)\.dir/")


@dataclass(frozen=True)
class Unit:
    """A translation unit."""

    source: Path
    output: str
    command: str
    """For a shell, in the tree's root."""

    @property
    def target(self) -> str:
        return str(_OWNER.findall(self.output)[0])


def ninja_program() -> Path:
    import ninja  # noqa: PLC0415 - it is not installed where nothing is compiled

    return Path(ninja.BIN_DIR or Path(ninja.__file__).parent, "ninja")  # the latter in a frozen application


def _ask(root: Path, tool: str, arguments: Sequence[str] = ()) -> str:
    outcome = run([ninja_program(), "-C", root, "-t", tool, *arguments])
    if not outcome.ok:
        raise BuildError(f"ninja -t {tool} {outcome}.", f"Remove {root}, and build again.")
    return outcome.stdout


@contextmanager
def keeping_dependencies(root: Path) -> Iterator[None]:
    """Hides ninja's record of headers from CMake, which would prune it and so cause needless recompiling."""
    record, aside = root / ".ninja_deps", root / ".ninja_deps.kept"
    if record.exists():
        record.replace(aside)
    try:
        yield
    finally:
        if aside.exists():
            aside.replace(record)


def commands_of(root: Path, targets: Sequence[str]) -> list[str]:
    """In the order in which they would run."""
    return _ask(root, "commands", targets).splitlines()


def units_of(root: Path, targets: Sequence[str]) -> list[Unit]:
    """With those of the libraries that the targets link."""
    needed = set(commands_of(root, targets))
    steps = [step for step in json.loads(_ask(root, "compdb")) if step["command"] in needed]
    return [
        Unit(root / step["file"], step["output"], step["command"])
        for step in steps
        if step["output"].endswith((".o", ".obj")) and _OWNER.search(step["output"])
    ]


def files_read(root: Path, targets: Sequence[str], source: Path) -> set[Path]:
    """The files of `source` that the compilers read for these targets, once they are built."""
    units = units_of(root, targets)
    listed = _ask(root, "deps", [unit.output for unit in units]).splitlines()
    included = {line.strip() for line in listed if line.startswith(" ")}
    paths = {Path(os.path.normpath(root / name)) for name in included} | {unit.source for unit in units}
    hooked = root / "variantkit-hooked"  # copies that a core compiles in place of the originals
    paths |= {source / path.relative_to(hooked) for path in paths if path.is_relative_to(hooked)}
    return {path for path in paths if path.is_relative_to(source) and path.is_file()}


def preprocessing(unit: Unit) -> list[str]:
    """Its command, made to stop once it has read every header."""
    replaced = {"-c": "-E", unit.output: os.devnull}
    command = _DEPENDENCY_FILE.sub("", unit.command)  # some compilers write none while they only preprocess
    return [replaced.get(word, word) for word in shlex.split(command)]
