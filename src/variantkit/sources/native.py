"""Where variantkit's own native sources are."""

from pathlib import Path

from variantkit import runtimes
from variantkit.config.built_in import BUILT_IN

NATIVE_SOURCES = (BUILT_IN / "build" / "native").resolve()
RUNTIME_SOURCES = Path(runtimes.__file__).resolve().parent
NATIVE_ADDITIONS = ("core", "probe", "cpu", "tls")


def additions_for(kind: str) -> Path:
    """What is compiled into a `core` (with its `probe` and `tls`), a `cpu` part or a runtime's module, if anything."""
    return NATIVE_SOURCES / kind if kind in NATIVE_ADDITIONS else RUNTIME_SOURCES / kind / "native"
