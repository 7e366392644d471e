"""Step three: parts and a launch, laid out as a directory that runs under any name and path."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from variantkit.errors import IntegrityError
from variantkit.files import scratch_directory
from variantkit.install.aliases import aliases
from variantkit.install.launcher import CONF, generated_files
from variantkit.install.part_source import PartSource
from variantkit.model.record import Contents
from variantkit.runtimes import RUNTIMES, support_for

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
def assembled(contents: Contents, source: PartSource, name: str = "candidate") -> Iterator[Path]:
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
