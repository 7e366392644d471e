"""upgrade, rollback, remove and gc."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from variantkit.config.settings import cache_directory
from variantkit.errors import IntegrityError, VariantkitError
from variantkit.events import Reporter
from variantkit.files import locked, tree_size
from variantkit.install import store
from variantkit.install.home import Home
from variantkit.install.installer import Installed, Installer, Wish
from variantkit.model.record import Record

_CACHE_FOLDERS = ("blobs", "builds", "logs", "parts", "sources", "tmp", "toolchains")


def wish_of(record: Record, version: str | None = None) -> Wish:
    """An install prepared for other machines is this machine's own once it has been proven here."""
    hosts = () if record.proven else record.hosts
    return Wish(record.engine.name, record.origin, record.request, version=version, hosts=hosts)


def upgrade(engine: str, home: Home, reporter: Reporter) -> Installed:
    return Installer(wish_of(home.live(engine)), home, reporter).install()


def rollback(engine: str, home: Home, reporter: Reporter) -> Record:
    home.live(engine)
    with home.changing(reporter):
        previous = home.live(engine).previous
        hint = f"Name the version that you want: variantkit install {engine}@VERSION"
        if previous is None or not (directory := home.directory(engine, previous)).is_dir():
            raise VariantkitError(f"There is no earlier install of {engine}.", hint)
        record = home.read(directory)
        if damaged := store.damaged(directory, record.files):
            raise IntegrityError(f"The earlier install is damaged ({damaged[0]}), so the current one stays.", hint)
        home.switch(engine, previous)
    return record


@dataclass(frozen=True)
class Freed:
    installs: list[str]
    running: list[str]
    """Kept, because an engine is running from them."""
    bytes: int


def _own_bytes(root: Path) -> int:
    """Counting a file once, however many links it has."""
    return sum(
        {(status := path.lstat()).st_ino: status.st_size for path in root.rglob("*") if not path.is_dir()}.values()
    )


def _sweep(home: Home, doomed: list[Path]) -> Freed:
    before = _own_bytes(home.root)
    running = [directory for directory in doomed if home.is_running(directory)]
    for directory in doomed:
        if directory not in running:
            home.discard(directory)
    used = set()
    for directory in home.installs():
        with suppress(IntegrityError):  # its files are links of their own, so it loses nothing
            used |= {store.layer_directory(home, layer) for held in home.read(directory).parts for layer in held.layers}
    for layer in set(home.store.glob("*")) - used:
        home.discard(layer)
    for directory in list(home.root.glob("engines/*")):
        if not home.installs(directory.name):
            home.discard(directory)

    def names(directories: list[Path]) -> list[str]:
        return [f"{directory.parents[1].name} {directory.name}" for directory in directories]

    return Freed(
        names([each for each in doomed if each not in running]), names(running), before - _own_bytes(home.root)
    )


def remove(engine: str, home: Home, reporter: Reporter) -> Freed:
    if engine not in home.engines():
        home.live(engine)
    with home.changing(reporter):
        for name in ("current", "run.sh", "bin"):
            with suppress(FileNotFoundError):
                home.discard(home.engine_directory(engine) / name)
        return _sweep(home, home.installs(engine))


def _clear_cache(*, everything: bool) -> int:
    freed = 0
    if everything:
        # By name: VARIANTKIT_CACHE may be a directory that holds other things too.
        for folder in (cache_directory() / name for name in _CACHE_FOLDERS):
            freed += tree_size(folder)
            shutil.rmtree(folder, ignore_errors=True)
    for blob in cache_directory().glob("blobs/" + "[0-9a-f]" * 64):
        with locked(blob.with_suffix(".lock")), suppress(FileNotFoundError):
            freed += blob.stat().st_size
            blob.unlink()
    return freed


def collect_garbage(home: Home, reporter: Reporter, *, whole_cache: bool) -> Freed:
    """Keeps each live install, the one before it, and any that is running."""
    freed = Freed([], [], 0)
    if (home.root / "lock").exists():
        with home.changing(reporter):
            kept = set()
            for engine in home.engines():
                live = home.find_live(engine)
                names = (
                    filter(None, (live.id, live.previous)) if live else [each.name for each in home.installs(engine)]
                )
                kept |= {home.directory(engine, name) for name in names}
            freed = _sweep(home, [directory for directory in home.installs() if directory not in kept])
    return Freed(freed.installs, freed.running, freed.bytes + _clear_cache(everything=whole_cache))
