"""Clears $VARIANTKIT_CACHE, which may be a directory that holds other things too."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from variantkit.config.cache_lock import cache_alone
from variantkit.config.settings import cache_directory
from variantkit.home.ownership import entries, remove_if_empty
from variantkit.net.downloads import UNFINISHED
from variantkit.system.files import BusyError, delete_tree, is_temporary, locked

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
_LAYOUT_FILE = r"oci-layout|\.(release\.|writers\.)?lock"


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
    bytes: int = 0
    left: list[Path] = field(default_factory=list)
    is_busy: bool = False

    def clear(self, folder: Path, is_own: Callable[[Path], bool] | None = None) -> None:
        for path in entries(folder):
            if is_temporary(path) or (is_own and path.is_file() and is_own(path)):
                self.bytes += delete_tree(path)
            else:
                self.left.append(path)

    def clear_locked(self, folder: Path, own_names: str) -> None:
        """What another command is using stays for the next time."""
        busy = []
        for lock in (path for path in entries(folder) if re.fullmatch(rf"{own_names}\.lock", path.name)):
            try:
                with locked(lock, wait=False):
                    for suffix in ("", UNFINISHED):
                        with suppress(FileNotFoundError):
                            self.bytes += delete_tree(lock.with_suffix(suffix))
                    lock.unlink()
            except BusyError:
                busy += [lock, lock.with_suffix("")]
        if not busy:
            self.clear(folder)

    def clear_layout(self, root: Path) -> None:
        if not all((root / name).exists() for name in (".lock", "oci-layout")):
            self.left += entries(root)
            return
        # The index goes first, so that it never names a blob that is gone.
        with suppress(FileNotFoundError):
            self.bytes += delete_tree(root / "index.json")
        self.clear(root / "blobs/sha256", _named(_LOCKED_ENTRIES["blobs"]))
        remove_if_empty(root / "blobs/sha256", root / "blobs")
        self.clear(root, _named(_LAYOUT_FILE))


def _clear(root: Path, *, everything: bool) -> Cleared:
    cleared = Cleared()
    for name in _LOCKED_ENTRIES if everything else ["blobs"]:
        cleared.clear_locked(root / name, _LOCKED_ENTRIES[name])
    if everything:
        cleared.clear(root / "logs", _is_build_log)
        cleared.clear(root / "tmp")
        cleared.clear_layout(root / "parts")
        remove_if_empty(*(root / name for name in (*_LOCKED_ENTRIES, "logs", "tmp", "parts")))
    return cleared


def clear_cache(*, everything: bool) -> Cleared:
    """Downloads, and with `everything` all the rest. Nothing while another command may be using any of it."""
    try:
        with cache_alone():
            return _clear(cache_directory(), everything=everything)
    except BusyError:
        return Cleared(is_busy=True)
