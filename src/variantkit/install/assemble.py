"""Step three: parts and a launch, laid out as a directory that runs under any name and path."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from variantkit.errors import IntegrityError
from variantkit.install.part_source import PartSource
from variantkit.launcher.script import CONF, generated_files
from variantkit.model.install.record import InstallPlan
from variantkit.model.release.part import FileRecord
from variantkit.runtimes import RUNTIMES, support_for
from variantkit.system.files import scratch_directory

_HEADERS = "lib/include/"
_VERSIONED = re.compile(r"lib/lib(?P<name>[^/.]+)(?:\.so(?:\.[0-9]+)+|(?:\.[0-9]+)+(?P<dylib>\.dylib))")
_GGML = {"ggml", "ggml-base"}


def _usual_path(path: str, libraries: set[str]) -> str:
    if path.startswith(_HEADERS):
        return path.removeprefix("lib/")
    found = _VERSIONED.fullmatch(path)
    if found and found["name"] in libraries:
        return f"lib/lib{found['name']}{found['dylib'] or '.so'}"
    return path


def aliases(contents: InstallPlan) -> dict[str, FileRecord]:
    """Each second name, with the part's file that it is for."""
    files = {file.path: file for held in contents.parts if held.part.kind == "core" for file in held.files}
    offered = {PurePosixPath(path).stem for path in files if path.startswith("lib/pkgconfig/")}
    if not offered:
        return {}
    named = {_usual_path(path, offered | _GGML): file for path, file in files.items()}
    taken = {file.path for held in contents.parts for file in held.files}
    return {path: file for path, file in named.items() if path not in taken}


_FOLDERS = (
    "lib/",
    "licenses/",
    "share/",
    *(f"{folder}/" for runtime in RUNTIMES for folder in support_for(runtime).folders),
)


def _link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)


def _place(source: Path, path: str, root: Path) -> None:
    # The launchers and the record are variantkit's alone to write.
    if not path.startswith(_FOLDERS) or path == CONF:
        raise IntegrityError(f"A part may not hold {path}.", "Tell whoever published it.")
    if (root / path).exists():
        hint = "If they are for different hosts, install for each in a home of its own. If not, tell the publisher."
        raise IntegrityError(f"Two parts hold {path}.", hint)
    _link_or_copy(source, root / path)


@contextmanager
def assembled(contents: InstallPlan, source: PartSource, name: str = "candidate") -> Iterator[Path]:
    """The directory is deleted afterwards, unless it was moved. `name` is the one that it would have in a home."""
    with scratch_directory(source.home.temporary) as scratch:
        root = scratch / name
        for held in contents.parts:
            for layer, file in held.placed:
                _place(source.locate(layer, file), file.path, root)
        for path, file in aliases(contents).items():
            _link_or_copy(root / file.path, root / path)
        for path, text in generated_files(contents, name).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(text.encode())
            (root / path).chmod(0o644 if path == CONF else 0o755)
        yield root
