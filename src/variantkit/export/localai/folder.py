"""Puts a backend among LocalAI's, and says which of those could be loaded in its place."""

import json
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from shlex import quote

from variantkit.config.settings import cache_directory
from variantkit.errors import InputError
from variantkit.export.directory import ForeignDirectoryError, earlier_export, write_directory
from variantkit.export.localai.files import METADATA, RUN
from variantkit.home.ownership import entries, is_launcher, remove_if_empty
from variantkit.model.base import key_of
from variantkit.model.release.engine import Engine
from variantkit.reporter import Reporter
from variantkit.system.files import locked, remove_temporaries, scratch_directory

KEPT = ".variantkit-replaced"
"""LocalAI takes every directory beside its backends for one, hidden or not, but looks no deeper."""
_MAX_METADATA_BYTES = 1 << 20


def is_backend(path: Path) -> bool:
    """A meta backend, which only points at another, has no run.sh."""
    return os.path.lexists(path / RUN) or os.path.lexists(path / METADATA)


def read_metadata(backend: Path) -> dict[str, object] | None:
    """Empty if it has none, and None if LocalAI could not read it either."""
    path = backend / METADATA
    if not path.is_file():
        return {}
    with path.open("rb") as file:
        try:
            fields = json.loads(file.read(_MAX_METADATA_BYTES))
        except (ValueError, RecursionError):
            return None
    return fields if isinstance(fields, dict) else None


def _is_own(out: Path, engine: str) -> bool:
    try:
        earlier_export(out, engine)
    except ForeignDirectoryError:
        return False
    # LocalAI may have installed its own over an export.
    return not os.path.lexists(out / RUN) or is_launcher(out / RUN)


def must_move_aside(out: Path, engine: str, *, force: bool) -> bool:
    """Raises unless the export may take `out`."""
    if _is_own(out, engine):
        return False
    if not is_backend(out):
        # Not even with --force: it may be the folder of all backends, or a home directory.
        hint = f"--out is the backend's own folder, such as {quote(str(out / engine))}."
        raise InputError(f"{out} is not empty, and is no backend.", hint)
    if not force:
        raise InputError(
            f"{out} holds a backend that is not variantkit's {engine}.",
            f"Add --force to take its place. It is then kept in {out.parent / KEPT}, where LocalAI does not load it.",
        )
    if out.is_symlink() or os.path.ismount(out):
        message = f"{out} is a link or a mount point, so the backend in it cannot be moved aside."
        raise InputError(message, "Give --out its real path, or another folder.")
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"{out.parent} cannot be written.", "Export as the user who owns it, or to another folder.")
    return True


def _take_place(root: Path, out: Path, engine: Engine, reporter: Reporter) -> Path:
    """The old backend stays until the new one is whole. Returns where it went."""
    keeper = out.parent / KEPT
    remove_temporaries(keeper)
    try:
        with scratch_directory(keeper) as scratch:
            write_directory(root, scratch / out.name, engine, reporter)
            places = (keeper / (out.name if number == 1 else f"{out.name}-{number}") for number in count(1))
            kept = out.rename(next(place for place in places if not os.path.lexists(place)))
            try:
                (scratch / out.name).rename(out)
            except BaseException:
                kept.rename(out)
                raise
    finally:
        remove_if_empty(keeper)
    return kept


def write_backend(root: Path, out: Path, engine: Engine, reporter: Reporter, *, force: bool) -> Path | None:
    """Returns where the backend that was there is kept, if it was not variantkit's."""
    with locked(cache_directory() / "exports" / f"{key_of('backends', str(out.parent.resolve()))}.lock", reporter):
        if must_move_aside(out, engine.name, force=force):
            return _take_place(root, out, engine, reporter)
        write_directory(root, out, engine, reporter)
    return None


def _moving_away(sibling: Path) -> str:
    keeper = quote(str(sibling.parent / KEPT))
    return f"mkdir -p {keeper} && mv {quote(str(sibling))} {keeper}"


def _rivalry(sibling: Path, out: Path, alias: str) -> str | None:
    """LocalAI gives a name to one of the backends with that alias, before any folder or meta backend of that name."""
    metadata = read_metadata(sibling)
    if metadata is None:
        return f"{sibling / METADATA} is malformed, which makes LocalAI list no backend at all. Fix or remove it."
    if metadata.get("alias") == alias:
        return (
            f"{sibling.name} also answers to '{alias}', and LocalAI may load it instead: it prefers a folder named for "
            f"its GPU, then one with 'cpu' in its name, then the first. To be sure: {_moving_away(sibling)}"
        )
    points_elsewhere = metadata.get("meta_backend_for") not in (None, "", out.name)
    if points_elsewhere and metadata.get("name") == alias:
        return (
            f"The meta backend {sibling.name} sends '{alias}' to another backend, which older releases of LocalAI "
            f"may follow. To be sure: {_moving_away(sibling)}"
        )
    return None


def surroundings(out: Path, alias: str) -> Iterator[str]:
    """What may keep LocalAI from loading the backend at `out`."""
    if out.is_symlink():
        yield f"LocalAI passes over a link, such as {out}. Put the folder itself among its backends."
    if out.name == "backends":
        yield f"{out} is now one backend. LocalAI wants it inside its backends folder, as {out / alias}."
    try:
        siblings = [path for path in entries(out.parent) if path != out]
    except OSError:
        return
    for sibling in siblings:
        try:
            is_listed = sibling.is_dir() and not sibling.is_symlink()
            rivalry = _rivalry(sibling, out, alias) if is_listed else None
        except OSError:
            continue
        if rivalry:
            yield rivalry
