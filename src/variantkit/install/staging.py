"""Lays an install out where it can be tested, before it is live."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from variantkit.errors import IntegrityError
from variantkit.files import scratch_directory
from variantkit.install.launcher import CONF, generated_files
from variantkit.install.supply import Supply
from variantkit.model.base import digest_of
from variantkit.model.part import FileRecord
from variantkit.model.record import Record


def with_generated(record: Record) -> Record:
    generated = tuple(
        FileRecord(path=path, size=len(text.encode()), digest=digest_of(text.encode()), executable=path != CONF)
        for path, text in generated_files(record).items()
    )
    return record.model_copy(update={"generated": generated})


def _place(source: Path, path: str, root: Path) -> None:
    # The launchers and the record are variantkit's alone to write.
    if not path.startswith(("lib/", "licenses/")) or path == CONF or (root / path).exists():
        raise IntegrityError(f"A part may not hold {path}, or two parts do.", "Tell whoever published it.")
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    try:
        (root / path).hardlink_to(source)
    except OSError:
        shutil.copy2(source, root / path)


@contextmanager
def staged(record: Record, supply: Supply) -> Iterator[Path]:
    with scratch_directory(supply.home.temporary) as scratch:
        root = scratch / record.id
        for held in record.parts:
            for layer, files in held.layers.items():
                for file in files:
                    _place(supply.locate(layer, file), file.path, root)
        for path, text in generated_files(record).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(text.encode())
            (root / path).chmod(0o644 if path == CONF else 0o755)
        yield root
