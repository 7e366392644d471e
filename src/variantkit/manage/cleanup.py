"""`variantkit remove` and `gc`."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from variantkit.config.project import Project
from variantkit.home import current, links, store
from variantkit.home.home import Home
from variantkit.home.ownership import (
    delete_files,
    entries,
    files_of_install,
    files_of_layer,
    is_running,
    remove_if_empty,
)
from variantkit.manage.cache_cleanup import cache_bytes, clear_cache
from variantkit.reporter import Reporter
from variantkit.system.files import disk_bytes, is_temporary

_LAYER_NAME = re.compile(r"[0-9a-f]{64}")


@dataclass
class Freed:
    installs: list[Path] = field(default_factory=list)
    running: list[Path] = field(default_factory=list)
    """Installs that were kept, because an engine is running from them."""
    bytes: int = 0
    left: list[str] = field(default_factory=list)
    """Paths in variantkit's folders that it did not make."""
    links: list[str] = field(default_factory=list)
    """Links that `link` had made, and that were removed."""
    cache_in_use: bool = False
    """Another command is using the cache, so `gc` left all of it."""
    is_dry_run: bool = False
    paths: list[str] = field(default_factory=list)
    """In a dry run, what would go besides the installs."""

    def to_json(self) -> dict[str, Any]:
        """Two installs may be of the same release, so each is named by its engine and its `id`."""
        ids = {
            key: [f"{install.parents[1].name} {install.name}" for install in installs]
            for key, installs in (("installs", self.installs), ("running", self.running))
        }
        fields = asdict(self) | ids
        preview = {"dry_run": fields.pop("is_dry_run"), "paths": fields.pop("paths")}
        return fields | preview if self.is_dry_run else fields


def release_in(install: Path) -> str:
    """Such as `whisper 1.8.5-1`. It needs no record, which may be damaged or deleted."""
    return f"{install.parents[1].name} {install.name.partition('-')[2]}"


def _all_installs(home: Home) -> list[Path]:
    return [directory for engine in home.folders() for directory in home.installs(engine)]


def _layers_in_use(home: Home, but_for: Collection[Path] = ()) -> dict[Path, set[str]]:
    """Each with its files. An install with a damaged record loses nothing, as it has hard links to its files."""
    layers = {}
    for record in filter(None, (home.find(each) for each in _all_installs(home) if each not in but_for)):
        for stored in record.parts:
            for digest, files in stored.layers.items():
                layers[store.layer_directory(home, digest)] = {file.path for file in files}
    return layers


def _stored_layers(home: Home) -> list[Path]:
    named = (path for path in entries(home.store) if _LAYER_NAME.fullmatch(path.name))
    return [path for path in named if path.is_dir() and not path.is_symlink()]


def _delete(home: Home, installs: Sequence[Path]) -> Freed:
    """Deletes the installs that are not running, and then the layers that no install uses."""
    freed, listed = Freed(), _layers_in_use(home)
    for directory in installs:
        if is_running(directory):
            freed.running.append(directory)
        else:
            freed.bytes += home.delete(directory)
            freed.installs.append(directory)
    for layer in set(_stored_layers(home)) - _layers_in_use(home).keys():
        freed.bytes += delete_files(layer, files_of_layer(layer, listed.get(layer)), home.temporary)
    return freed


def _preview(home: Home, installs: Sequence[Path]) -> Freed:
    """What `_delete` would do."""
    running, listed = list(filter(is_running, installs)), _layers_in_use(home)
    going = [directory for directory in installs if directory not in running]
    layers = sorted(set(_stored_layers(home)) - _layers_in_use(home, but_for=going).keys())
    files = [file for directory in going for file in files_of_install(directory, home.find(directory))]
    files += [file for layer in layers for file in files_of_layer(layer, listed.get(layer))]
    return Freed(going, running, disk_bytes(files, if_deleted=True), paths=list(map(str, layers)))


def _left_in_engine(home: Home, engine: str) -> Iterator[Path]:
    directory, installs = home.engine_directory(engine), home.installs(engine)
    own = current.NAMES if engine in home.engines() else ()
    for path in entries(directory):
        if path.name == "installs" and path.is_dir():
            yield from (each for each in entries(path) if each not in installs)
        elif path.name not in (*own, links.LINKED):
            yield path


def _left_in_home(home: Home) -> Iterator[Path]:
    yield from (path for path in entries(home.temporary) if not is_temporary(path))
    in_use = _layers_in_use(home)
    yield from (path for path in entries(home.store) if path not in in_use)
    for path in entries(home.root / "engines"):
        yield from _left_in_engine(home, path.name) if path.is_dir() else [path]


def remove(engine: str, home: Home, reporter: Reporter) -> Freed:
    home.require_installed(engine)
    with home.changing(reporter):
        unlinked = links.remove_all(home.engine_directory(engine), reporter)
        copied = current.remove(home.engine_directory(engine), home.find_live(engine))
        freed = _delete(home, home.installs(engine))
        remove_if_empty(home.engine_directory(engine))
        freed.bytes += copied
        freed.links = list(map(str, unlinked))
        freed.left = list(map(str, _left_in_engine(home, engine)))
    return freed


def _old_installs(home: Home, engine: str, reporter: Reporter) -> list[Path]:
    installs = home.installs(engine)
    if engine not in home.engines():
        return installs
    live = home.find_live(engine)
    if live is None:
        reporter.warn(f"Keeping every install of {engine}, as the live one is damaged. Run: variantkit verify {engine}")
        return []
    kept = (home.directory(engine, live.id), home.earlier(engine))
    return [directory for directory in installs if directory not in kept]


def collect_garbage(home: Home, reporter: Reporter, *, whole_cache: bool, is_dry_run: bool = False) -> Freed:
    """Keeps each live install, the one before it, and any that is running."""
    freed = Freed()
    if (home.root / "lock").exists() or _all_installs(home):
        with nullcontext() if is_dry_run else home.changing(reporter):
            old = [each for name in home.folders() for each in _old_installs(home, name, reporter)]
            freed = _preview(home, old) if is_dry_run else _delete(home, old)
    cleared = clear_cache(everything=whole_cache, is_dry_run=is_dry_run)
    if is_dry_run:
        topmost = (path for path in cleared.paths if path.parent not in cleared.paths and path.suffix != ".lock")
        freed.is_dry_run, freed.paths = True, [*freed.paths, *map(str, sorted(topmost))]
    freed.bytes += cleared.bytes
    freed.cache_in_use = cleared.is_busy
    left = map(str, dict.fromkeys([*_left_in_home(home), *cleared.left]))
    freed.left = [path for path in left if path not in freed.paths]
    return freed


def disk_used(home: Home, project: Project) -> dict[str, int]:
    """Bytes, by what they hold."""
    from variantkit.weights.inventory import local_models  # noqa: PLC0415 - only this needs the hub's library

    models = disk_bytes(path for model in local_models(home, project) for path in model.paths)
    return {"installs": disk_bytes([home.root / "engines", home.store]), "cache": cache_bytes(), "models": models}
