"""Standard error, which LocalAI copies into its own log."""

import os
from contextlib import suppress

_STDERR = 2


def relay(line: bytes) -> None:
    """Unbuffered, and harmless once LocalAI has stopped reading."""
    with suppress(OSError):
        os.write(_STDERR, line)


def say(message: str) -> None:
    relay(f"variantkit: {message}\n".encode(errors="replace"))
