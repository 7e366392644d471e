"""Clears $VARIANTKIT_CACHE, which may be a directory that holds other things too."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from variantkit.config.settings import cache_directory
from variantkit.files import BusyError, delete_tree, is_temporary, locked
from variantkit.install.ownership import entries, remove_if_empty

# Each of these is made under a lock, whose file beside it shows that variantkit made it.
_LOCKED_ENTRIES = {
    "blobs": r"[0-9a-f]{64}",
    "builds": r"[a-z0-9_-]+-[0-9a-f]{12}",
    "sources": r"[0-9a-f]{32}",
    "toolchains": r"[0-9a-f]{12}",
}
_LOG = r"[a-z0-9_-]+-[\w.+-]+-[0-9a-f]{8}\.log"
_LAYOUT_FILE = r"oci-layout|\.(release\.|writers\.)?lock"


@dataclass
class Cleared:
    bytes: int = 0
    left: list[Path] = field(default_factory=list)

    def clear(self, folder: Path, own_names: str | None = None) -> None:
        for path in entries(folder):
            if is_temporary(path) or (own_names and path.is_file() and re.fullmatch(own_names, path.name)):
                self.bytes += delete_tree(path)
            else:
                self.left.append(path)

    def clear_locked(self, folder: Path, own_names: str) -> None:
        """What another command is using stays for the next time."""
        busy = []
        for lock in (path for path in entries(folder) if re.fullmatch(rf"{own_names}\.lock", path.name)):
            try:
                with locked(lock, wait=False):
                    with suppress(FileNotFoundError):
                        self.bytes += delete_tree(lock.with_suffix(""))
                    lock.unlink()
            except BusyError:
                busy += [lock, lock.with_suffix("")]
        if not busy:
            self.clear(folder)

    def clear_layout(self, root: Path) -> None:
        if not (root / ".lock").exists():
            self.left += entries(root)
            return
        # The index goes first, so that it never names a blob that is gone.
        with suppress(FileNotFoundError):
            self.bytes += delete_tree(root / "index.json")
        self.clear(root / "blobs/sha256", _LOCKED_ENTRIES["blobs"])
        remove_if_empty(root / "blobs/sha256", root / "blobs")
        self.clear(root, _LAYOUT_FILE)


def clear_cache(*, everything: bool) -> Cleared:
    """Downloads, and with `everything` all the rest."""
    root, cleared = cache_directory(), Cleared()
    for name in _LOCKED_ENTRIES if everything else ["blobs"]:
        cleared.clear_locked(root / name, _LOCKED_ENTRIES[name])
    if everything:
        cleared.clear(root / "logs", _LOG)
        cleared.clear(root / "tmp")
        cleared.clear_layout(root / "parts")
        remove_if_empty(*(root / name for name in (*_LOCKED_ENTRIES, "logs", "tmp", "parts")))
    return cleared
