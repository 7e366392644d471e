"""Puts a finished tree in a directory of the user's, replacing only what an earlier export wrote there."""

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from variantkit.config.settings import cache_directory
from variantkit.errors import InputError, VariantkitError
from variantkit.home.ownership import entries, remove_if_empty
from variantkit.model.base import EngineName, Format, RelativePath, Stored, key_of
from variantkit.model.install.cost import size
from variantkit.model.release.engine import Engine
from variantkit.model.target import TARGET_SYSTEMS
from variantkit.reporter import Reporter
from variantkit.system.files import (
    is_temporary,
    locked,
    move,
    remove_temporaries,
    scratch_directory,
    write_atomically,
)
from variantkit.system.machine import SYSTEM

LISTING = "export.json"
_LAUNCHERS = {system.launcher for system in TARGET_SYSTEMS.values()}
_ELSEWHERE = "Give --out a new or empty directory."


class Listing(Stored):
    """export.json: the files that are variantkit's to replace."""

    format: Format = 1
    engine: EngineName
    release: str
    files: tuple[RelativePath, ...]


class ForeignDirectoryError(InputError):
    """It holds something, and no export of this engine."""


def earlier_export(out: Path, engine: str) -> Listing | None:
    """None if `out` is missing or empty. Raises if an export may not be written there."""
    blocker = next(path for path in (out, *out.parents) if os.path.lexists(path))
    if not blocker.is_dir():
        raise InputError(f"{blocker} is not a directory.", _ELSEWHERE)
    if not SYSTEM.can_write(blocker):
        raise InputError(f"{blocker} cannot be written.", "Give --out a place that this user can write to.")
    if all(map(is_temporary, entries(out))):
        return None
    try:
        listing = Listing.model_validate_json((out / LISTING).read_bytes())
    except (FileNotFoundError, IsADirectoryError, ValidationError):
        raise ForeignDirectoryError(
            f"{out} is not empty, and is no export that this variantkit knows.", _ELSEWHERE
        ) from None
    if fault := next(filter(None, map(SYSTEM.target.file_names().fault, listing.files)), None):
        raise ForeignDirectoryError(f"{out / LISTING} is damaged: {fault}.", _ELSEWHERE)
    if listing.engine != engine:
        raise ForeignDirectoryError(f"{out} holds an export of {listing.engine}.", _ELSEWHERE)
    return listing


def _require_free(out: Path, paths: Collection[str], own: Collection[str]) -> None:
    for path in (*paths, *own):
        folders = [out / folder for folder in Path(path).parents[:-1]]
        in_the_way = [folder for folder in folders if folder.is_symlink() or folder.is_file()]
        if os.path.lexists(out / path) and (path not in own or (out / path).is_dir()):
            in_the_way.append(out / path)
        if in_the_way:
            raise InputError(f"{in_the_way[0]} is in the way, and variantkit did not make it.", "Move it elsewhere.")


def _require_space(out: Path, needed: int) -> None:
    if (free := shutil.disk_usage(out).free) < needed:
        remove_if_empty(out)
        message = f"Not enough space in {out}: {size(needed)} is needed and {size(free)} is free."
        raise VariantkitError(message, "Free some space there, or give --out another disk.")


def _is_launcher(path: str) -> bool:
    return path in _LAUNCHERS or path.startswith("bin/")


def _swap(copy: Path, out: Path, listing: Listing, old: Collection[str]) -> None:
    """If this is cut short, nothing starts a mixture, and the next export knows every file."""
    both = listing.model_copy(update={"files": tuple(sorted({*old, *listing.files}))})
    write_atomically(out / LISTING, both.model_dump_json(indent=1).encode())
    for number, path in enumerate(sorted(old, key=_is_launcher, reverse=True)):
        # Moved into the scratch directory, because a deleted file may keep its name while an engine has it open.
        with suppress(FileNotFoundError):
            move(out / path, copy.with_name(f"old-{number}"))
        remove_if_empty(*(out / folder for folder in Path(path).parents[:-1]))
    for path in sorted(listing.files, key=_is_launcher):
        (out / path).parent.mkdir(parents=True, exist_ok=True)
        move(copy / path, out / path)
    write_atomically(out / LISTING, listing.model_dump_json(indent=1).encode())


def write_directory(
    root: Path, out: Path, engine: Engine, reporter: Reporter, more: Mapping[str, Path] | None = None
) -> None:
    """In place, so that `out` may be a mount point or a link, and the user's own files in it stay.

    `more` are further files, by their paths in `out`.
    """
    files = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()} | dict(more or {})
    paths = sorted(files)
    with locked(cache_directory() / "exports" / f"{key_of(str(out.resolve()))}.lock", reporter):
        earlier = earlier_export(out, engine.name)
        old = set(earlier.files if earlier else ())
        _require_free(out, paths, old)
        out.mkdir(parents=True, exist_ok=True)
        remove_temporaries(out)
        _require_space(out, sum(file.stat().st_size for file in files.values()))
        with reporter.task(f"Writing {out}"), scratch_directory(out) as scratch:
            for path, file in files.items():
                (scratch / "copy" / path).parent.mkdir(parents=True, exist_ok=True)
                (shutil.copyfile if path in (more or ()) else shutil.copy2)(file, scratch / "copy" / path)
            _swap(scratch / "copy", out, Listing(engine=engine.name, release=engine.release, files=tuple(paths)), old)
