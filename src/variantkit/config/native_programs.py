"""The variables that say how to run the probe, the self-test and engines."""

import os
from contextlib import suppress

from variantkit.errors import InputError

MAX_TIMEOUT_SECONDS = 2_000_000
"""The OS counts a wait in 31 bits of milliseconds."""


def runner() -> list[str]:
    """The words to put before every native program."""
    return os.environ.get("VARIANTKIT_RUNNER", "").split()


def timeout_seconds(default: float) -> float:
    """VARIANTKIT_TIMEOUT replaces the time limit of the probe and of the self-test."""
    text = os.environ.get("VARIANTKIT_TIMEOUT", "").strip()
    with suppress(ValueError):
        seconds = float(text) if text else default
        if 0 < seconds <= MAX_TIMEOUT_SECONDS:
            return seconds
    hint = f"Set it to a number of seconds, above 0 and at most {MAX_TIMEOUT_SECONDS:,}, or unset it."
    raise InputError(f"VARIANTKIT_TIMEOUT is '{text}'.", hint)
