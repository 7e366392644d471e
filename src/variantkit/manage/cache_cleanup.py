"""Clears $VARIANTKIT_CACHE, which may be a directory that holds other things too."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from variantkit.config.cache_lock import cache_alone
from variantkit.config.settings import cache_directory
from variantkit.home.ownership import entries, remove_if_empty
from variantkit.net.downloads import UNFINISHED
from variantkit.system.files import BusyError, delete_tree, disk_bytes, is_temporary, locked

# Each of these is made under a lock, whose file beside it shows that variantkit made it.
_LOCKED_ENTRIES = {
    "blobs": r"[0-9a-f]{64}",
    "builds": r"[a-z0-9_-]+-[0-9a-f]{12}",
    "sources": r"[0-9a-f]{32}",
    "toolchains": r"[0-9a-f]{12}",
    "upstream": r"[0-9a-f]{32}",
}
_LOG = r"[a-z0-9_-]+-[\w.+-]+-[0-9a-f]{8}(\.rehearsal)?\.log"
_LOGGED_COMMAND = re.compile(rb"\$ .*cmake.* -S .*/sources/[0-9a-f]{32}")
_LOG_START_BYTES = 16 << 10
_LAYOUT_FILE = r"oci-layout|\.(parts\.|release\.|writers\.)?lock"


def _named(pattern: str) -> Callable[[Path], bool]:
    return lambda path: bool(re.fullmatch(pattern, path.name))


def _is_build_log(path: Path) -> bool:
    """The name alone would also fit a user's my-server-20260131.log."""
    if not re.fullmatch(_LOG, path.name):
        return False
    with path.open("rb") as file:
        return bool(_LOGGED_COMMAND.match(file.read(_LOG_START_BYTES)))


@dataclass
class Cleared:
    is_dry_run: bool = False
    paths: set[Path] = field(default_factory=set)
    bytes: int = 0
    left: list[Path] = field(default_factory=list)
    is_busy: bool = False

    def delete(self, path: Path) -> None:
        if os.path.lexists(path):
            self.paths.add(path)
            self.bytes += disk_bytes([path]) if self.is_dry_run else delete_tree(path)

    def remove_if_empty(self, *folders: Path) -> None:
        for folder in filter(Path.is_dir, folders):
            if not self.is_dry_run:
                remove_if_empty(folder)
            elif self.paths.issuperset(entries(folder)):
                self.paths.add(folder)

    def clear(self, folder: Path, is_own: Callable[[Path], bool] | None = None) -> None:
        for path in (path for path in entries(folder) if path not in self.paths):
            if is_temporary(path) or (is_own and path.is_file() and is_own(path)):
                self.delete(path)
            else:
                self.left.append(path)

    def clear_locked(self, folder: Path, own_names: str) -> None:
        """What another command is using stays for the next time."""
        busy = []
        for lock in (path for path in entries(folder) if re.fullmatch(rf"{own_names}\.lock", path.name)):
            try:
                with locked(lock, wait=False, delete=not self.is_dry_run):
                    for suffix in ("", UNFINISHED):
                        self.delete(lock.with_suffix(suffix))
                    self.paths.add(lock)
            except BusyError:
                busy += [lock, lock.with_suffix("")]
        if not busy:
            self.clear(folder)

    def clear_layout(self, root: Path) -> None:
        if not all((root / name).exists() for name in (".lock", "oci-layout")):
            self.left += entries(root)
            return
        # The index goes first, so that it never names a blob that is gone.
        self.delete(root / "index.json")
        self.clear(root / "blobs/sha256", _named(_LOCKED_ENTRIES["blobs"]))
        self.remove_if_empty(root / "blobs/sha256", root / "blobs")
        self.clear(root, _named(_LAYOUT_FILE))


def _folders(root: Path) -> list[Path]:
    return [root / name for name in (*_LOCKED_ENTRIES, "logs", "tmp", "parts")]


def cache_bytes() -> int:
    return disk_bytes(_folders(cache_directory()))


def _clear(root: Path, cleared: Cleared, *, everything: bool) -> Cleared:
    for name in _LOCKED_ENTRIES if everything else ["blobs"]:
        cleared.clear_locked(root / name, _LOCKED_ENTRIES[name])
    if everything:
        cleared.clear(root / "logs", _is_build_log)
        cleared.clear(root / "tmp")
        cleared.clear_layout(root / "parts")
        cleared.remove_if_empty(*_folders(root))
    return cleared


def clear_cache(*, everything: bool, is_dry_run: bool = False) -> Cleared:
    """Downloads, and with `everything` all the rest. Nothing while another command may be using any of it."""
    try:
        with cache_alone():
            return _clear(cache_directory(), Cleared(is_dry_run), everything=everything)
    except BusyError:
        return Cleared(is_busy=True)
