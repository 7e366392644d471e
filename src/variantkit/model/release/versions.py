"""The order of an engine's versions and releases, and the channels that users follow."""

import re

from packaging.version import InvalidVersion, Version

from variantkit.errors import InputError
from variantkit.model.base import version_key


def version_order(version: str) -> Version:
    """The order of PEP 440. A version that it does not allow, such as `1.2_foo`, is ordered by its numbers."""
    try:
        return Version(version)
    except InvalidVersion:
        return Version(".".join(map(str, version_key(version))) or "0")


def _precedence(release: str) -> tuple[Version, int]:
    version, _, revision = release.partition("-")
    return version_order(version), int(revision) if revision.isdecimal() else 0


def release_order(release: str) -> tuple[Version, int, str]:
    """Sorts `VERSION-REVISION` from oldest to newest. The text breaks ties, so that all publishers agree."""
    return (*_precedence(release), release)


def is_older_release(release: str, other: str) -> bool:
    """Two spellings of one version, such as `1.0-1` and `1.0.0-1`, are equally old."""
    return _precedence(release) < _precedence(other)


def is_prerelease(version: str) -> bool:
    """Whether `VERSION` or `VERSION-REVISION` is an alpha, a beta, a release candidate or a development version."""
    return _precedence(version)[0].is_prerelease


def version_of_tag(tag: str) -> str:
    """A version begins with a digit. So upstream's `v1.9.4` is 1.9.4, and its build `b9222` is 9222."""
    return re.sub(r"^[bv](?=[0-9])", "", tag)


def is_earlier_tag(version: str, other: str) -> bool:
    """A build's number cannot be compared with a dotted version, so neither is then the earlier."""
    return version.isdecimal() == other.isdecimal() and version_order(version) < version_order(other)


def tags_for(version: str) -> tuple[str, ...]:
    """The tags that a user may mean by `ENGINE@VERSION`, the likeliest first."""
    if not version[:1].isdecimal():
        return (version,)
    return (f"b{version}" if version.isdecimal() else f"v{version}", version)


STABLE = "stable"
"""The channel that users get when they name no version or channel."""
CHANNEL_PATTERN = r"[a-z][a-z0-9_-]{0,19}"
# `v2` is a version, and `ENGINE.newest` is a tag of its own.
_TAKEN = re.compile(r"v[0-9].*|newest")


def is_channel(text: str) -> bool:
    """Whether the text after `ENGINE@` names a channel, rather than a version."""
    return bool(re.fullmatch(CHANNEL_PATTERN, text)) and not _TAKEN.fullmatch(text)


def channel_named(text: str) -> str:
    word = text.strip().lower()
    if not is_channel(word):
        raise InputError(f"'{text}' cannot name a channel.", "Use a word of up to 20 letters, such as nightly.")
    return STABLE if word == "latest" else word
