"""Channels: names that users follow from one release to the next."""

import re

from variantkit.errors import InputError

STABLE = "stable"
"""What an engine's name alone means."""
CHANNEL_PATTERN = r"[a-z][a-z0-9_-]{0,19}"
# `v2` is a version, and `ENGINE.newest` is a tag of its own.
_TAKEN = re.compile(r"v[0-9].*|newest")


def is_channel(text: str) -> bool:
    """Of what follows the @ in `ENGINE@...`: whether it names a channel, and not a version."""
    return bool(re.fullmatch(CHANNEL_PATTERN, text)) and not _TAKEN.fullmatch(text)


def channel_named(text: str) -> str:
    word = text.strip().lower()
    if not is_channel(word):
        raise InputError(f"'{text}' cannot name a channel.", "Use a word of up to 20 letters, such as nightly.")
    return STABLE if word == "latest" else word
