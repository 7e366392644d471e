"""Where variantkit's own native sources are."""

from pathlib import Path

from variantkit import runtimes
from variantkit.config.project import BUILT_IN

NATIVE_SOURCES = (BUILT_IN / "build" / "native").resolve()
RUNTIME_SOURCES = Path(runtimes.__file__).resolve().parent


def additions_for(kind: str) -> Path:
    """What is compiled into a `core`, its `tls`, a `cpu` part or a runtime's module. A runtime may have nothing."""
    return NATIVE_SOURCES / kind if kind in ("core", "cpu", "tls") else RUNTIME_SOURCES / kind / "native"
