"""Step three: lays parts out as a directory that runs under any name and path."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from variantkit.errors import IntegrityError
from variantkit.home.ownership import remove_if_empty
from variantkit.home.store import require_possible
from variantkit.install.part_source import PartSource
from variantkit.launcher.files import SETTINGS_FILES, generated_files, launcher_copies
from variantkit.model.base import digest_of
from variantkit.model.install.record import InstallPlan, Launch
from variantkit.model.release.part import FileRecord, Part, with_runtimes
from variantkit.runtimes import RUNTIMES, support_for
from variantkit.system.files import delete_file, scratch_directory

_HEADERS = "lib/include/"
_VERSIONED = re.compile(r"lib/lib(?P<name>[^/.]+)(?:\.so(?:\.[0-9]+)+|(?:\.[0-9]+)+(?P<dylib>\.dylib))")
_GGML = {"ggml", "ggml-base"}
_FOLDERS_OF_PARTS = (
    "lib/",
    "licenses/",
    "share/",
    *(f"{folder}/" for runtime in RUNTIMES for folder in support_for(runtime).folders),
)


def obtain_plan(source: PartSource, core: Part, launch: Launch, extra: Sequence[Part] = ()) -> InstallPlan:
    """Fetches or builds the core, the parts that `launch` names, `extra`, the parts that these use, and the page."""
    keys = {*launch.cpus, launch.spare, launch.gpu.part if launch.gpu else None}
    parts = [core, *(part for part in source.candidates if part.key in keys), *extra]
    stored = source.obtain(with_runtimes(parts, source.candidates))
    stored += [page for page in source.obtain_pages() if page not in stored]
    return InstallPlan(engine=source.engine, parts=tuple(stored), launch=launch)


def _usual_path(path: str, libraries: set[str]) -> str:
    if path.startswith(_HEADERS):
        return path.removeprefix("lib/")
    found = _VERSIONED.fullmatch(path)
    if found and found["name"] in libraries:
        return f"lib/lib{found['name']}{found['dylib'] or '.so'}"
    return path


def aliases(plan: InstallPlan) -> dict[str, FileRecord]:
    """The usual names of an engine's libraries and headers, such as lib/libwhisper.so, each with its real file."""
    files = {file.path: file for stored in plan.parts if stored.part.kind == "core" for file in stored.files}
    offered = {PurePosixPath(path).stem for path in files if path.startswith("lib/pkgconfig/")}
    if not offered:
        return {}
    named = {_usual_path(path, offered | _GGML): file for path, file in files.items()}
    taken = {file.path for stored in plan.parts for file in stored.files}
    return {path: file for path, file in named.items() if path not in taken}


def _other_names(plan: InstallPlan) -> dict[str, FileRecord]:
    return aliases(plan) | launcher_copies(plan)


def _record_of(path: str, text: str) -> FileRecord:
    content = text.encode()
    return FileRecord(path=path, size=len(content), digest=digest_of(content), executable=path not in SETTINGS_FILES)


def generated_records(plan: InstallPlan, name: str) -> tuple[FileRecord, ...]:
    """The files of an assembled directory that belong to no part."""
    written = (_record_of(path, text) for path, text in generated_files(plan, name).items())
    return (*written, *(file.model_copy(update={"path": path}) for path, file in _other_names(plan).items()))


class Assembly:
    """A directory that matches the last plan that it was given.

    From one candidate to the next, only the files that differ are touched. Often that is just the loader's settings.
    """

    plan: InstallPlan

    def __init__(self, root: Path, source: PartSource) -> None:
        self.root, self.source = root, source
        self._contents: dict[str, Path | str] = {}
        """For each path, the file that it is a hard link to, or its text."""

    def update(self, plan: InstallPlan) -> None:
        wanted = self._contents_of(plan)
        for path in [path for path, content in self._contents.items() if wanted.get(path) != content]:
            delete_file(self.root / path, self.source.home.temporary)
            remove_if_empty(*(self.root / folder for folder in Path(path).parents[:-1]))
            del self._contents[path]
        for path, content in wanted.items():
            if path not in self._contents:
                self._add(path, content)
        self.plan = plan

    def _contents_of(self, plan: InstallPlan) -> dict[str, Path | str]:
        files: dict[str, Path] = {}
        for layer, file in (pair for stored in plan.parts for pair in stored.placed):
            # Only variantkit writes the launchers, the settings and the record.
            if not file.path.startswith(_FOLDERS_OF_PARTS) or file.path in SETTINGS_FILES:
                raise IntegrityError(f"A part may not hold {file.path}.", "Tell whoever published it.")
            if file.path in files:
                raise _clash(file.path)
            files[file.path] = self.source.locate(layer, file)
        other_names = {path: self.root / file.path for path, file in _other_names(plan).items()}
        contents: dict[str, Path | str] = {**files, **other_names, **generated_files(plan, self.root.name)}
        require_possible(contents, plan.system)
        return contents

    def _add(self, path: str, content: Path | str) -> None:
        target = self.root / path
        if target.exists():  # as a directory, or in another letter case
            raise _clash(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            target.write_bytes(content.encode())
            target.chmod(0o644 if path in SETTINGS_FILES else 0o755)
        else:
            _link_or_copy(content, target)
        self._contents[path] = content


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)


def _clash(path: str) -> IntegrityError:
    hint = "If they are for different hosts, install for each in a home of its own. If not, tell the publisher."
    return IntegrityError(f"Two parts hold {path}.", hint)


@contextmanager
def assembling(source: PartSource, name: str) -> Iterator[Assembly]:
    """An empty directory that is deleted afterwards, unless it was moved. `name` is its future name in the home."""
    with scratch_directory(source.home.temporary) as scratch:
        yield Assembly(scratch / name, source)
