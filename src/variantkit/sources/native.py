"""Where variantkit's own native sources are, and which of them each kind of part is built from."""

import re
from pathlib import Path

from variantkit import runtimes
from variantkit.config import BUILT_IN

NATIVE_SOURCES = (BUILT_IN / "build" / "native").resolve()
RUNTIME_SOURCES = Path(runtimes.__file__).resolve().parent
NATIVE_ADDITIONS = ("core", "probe", "cpu", "tls", "launcher")

READ_BY_EVERY_PART = (NATIVE_SOURCES / "engine.cmake", NATIVE_SOURCES / "os" / "os.cmake")
_SHARED_SOURCES = (NATIVE_SOURCES / "hooks.cmake", NATIVE_SOURCES / "os")
_USE_OF_SHARED_SOURCES = re.compile(rb"hooks\.cmake|variantkit_link_os")


def additions_for(kind: str) -> Path:
    """What is compiled into a `core` (with `probe`, `tls` and `launcher`), a `cpu` part or a runtime's module."""
    return NATIVE_SOURCES / kind if kind in NATIVE_ADDITIONS else RUNTIME_SOURCES / kind / "native"


def sources_for(kind: str) -> tuple[Path, ...]:
    """The files and folders that count in the key of such a part, besides those that every part reads.

    `hooks.cmake` and `os/` count only if its `part.cmake` uses them, so a change there rebuilds no vendor's module.
    """
    additions = additions_for(kind)
    script = additions / "part.cmake"
    is_user = script.is_file() and _USE_OF_SHARED_SOURCES.search(script.read_bytes())
    return (additions, *_SHARED_SOURCES) if is_user else (additions,)
