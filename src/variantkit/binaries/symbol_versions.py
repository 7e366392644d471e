"""Turns the symbol versions that binaries ask for into the glibc and libstdc++ that a host must have. Pure."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from variantkit.binaries.binary import Binary
from variantkit.model.base import is_older, version_key
from variantkit.model.policy.variants import AuditPolicy

_NUMBERED = re.compile(r"(\w+?)_([0-9][0-9.]{0,30})", re.ASCII)


@dataclass(frozen=True)
class VersionNeed:
    requirement: str
    """The field of `Requirements` that it counts toward: glibc or libstdcxx."""
    version: str
    symbol_version: str
    library: str

    @property
    def cause(self) -> str:
        """An explanation to append to a message, if the binary asks for this version under another name."""
        is_plain = self.symbol_version.endswith(f"_{self.version}")
        return "" if is_plain else f": it asks {self.library} for {self.symbol_version}"


def _first_libstdcxx_with(family: str, number: str, policy: AuditPolicy) -> str | None:
    """A system's libgcc and libgomp come from the same GCC as its libstdc++, so that one version tells all."""
    releases = sorted(policy.gcc_releases, key=version_key)
    listing = [release for release in releases if family in policy.gcc_releases[release]]
    if not listing:
        return None
    for release in listing:
        if not is_older(policy.gcc_releases[release][family], number):
            return None if release == releases[0] else release
    # It is newer than the table, so its libstdc++ is too.
    *series, last = version_key(releases[-1]) or (0,)
    return ".".join(map(str, (*series, last + 1)))


def _need(name: str, library: str, policy: AuditPolicy) -> VersionNeed | None:
    numbered = _NUMBERED.fullmatch(policy.named_versions.get(name, name))
    if not numbered:
        return None
    family, number = numbered.groups()
    if family == "GLIBC":
        return VersionNeed("glibc", number, name, library)
    if library not in policy.gcc_libraries:
        return None
    version = number if family == "GLIBCXX" else _first_libstdcxx_with(family, number, policy)
    return VersionNeed("libstdcxx", version, name, library) if version else None


def _asked(binaries: Iterable[Binary], bundled: Collection[str]) -> Iterator[tuple[str, str]]:
    pairs = ((library, name) for binary in binaries for library, names in binary.versions.items() for name in names)
    return ((library, name) for library, name in dict.fromkeys(pairs) if library not in bundled)


def newest_needs(binaries: Iterable[Binary], bundled: Collection[str], policy: AuditPolicy) -> dict[str, VersionNeed]:
    """By requirement. `bundled` names the libraries that do not come from the host."""
    found = filter(None, (_need(name, library, policy) for library, name in _asked(binaries, bundled)))
    in_order = sorted(found, key=lambda need: (version_key(need.version), not need.cause))
    return {need.requirement: need for need in in_order}


def newest_by_library(binaries: Iterable[Binary], bundled: Collection[str]) -> dict[str, list[str]]:
    """The newest of each family of versions, such as CXXABI, that each of the host's libraries must have."""
    families: dict[str, dict[str, str]] = {}
    for library, name in sorted(_asked(binaries, bundled), key=lambda pair: version_key(pair[1])):
        numbered = _NUMBERED.fullmatch(name)
        families.setdefault(library, {})[numbered[1] if numbered else name] = name
    return {library: sorted(names.values()) for library, names in families.items()}
