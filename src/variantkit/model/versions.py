"""The order of an engine's versions and releases."""

from packaging.version import InvalidVersion, Version

from variantkit.model.base import version_key


def version_order(version: str) -> Version:
    """As PEP 440 has it. A version that it does not allow, such as `1.2_foo`, counts by its numbers alone."""
    try:
        return Version(version)
    except InvalidVersion:
        return Version(".".join(map(str, version_key(version))) or "0")


def _precedence(release: str) -> tuple[Version, int]:
    version, _, revision = release.partition("-")
    return version_order(version), int(revision) if revision.isdecimal() else 0


def release_order(release: str) -> tuple[Version, int, str]:
    """Sorts `VERSION-REVISION` from oldest to newest. The text settles ties, so that all publishers agree."""
    return (*_precedence(release), release)


def is_older_release(release: str, other: str) -> bool:
    """Two spellings of one version, such as `1.0-1` and `1.0.0-1`, are equally old."""
    return _precedence(release) < _precedence(other)


def is_prerelease(version: str) -> bool:
    """Of `VERSION` or `VERSION-REVISION`: whether it is an alpha, a beta, a candidate or a development version."""
    return _precedence(version)[0].is_prerelease
