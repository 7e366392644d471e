"""Which commit of a git source a pin should move to. Pure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from variantkit.model.release.versions import is_prerelease, version_order

_TAG = re.compile(r"(?P<prefix>[vV]?|b|[A-Za-z].*?[-_/][vV]?)(?P<version>[0-9][A-Za-z0-9._-]{0,35})")
_RELEASES, _BUILDS = "", "b"


@dataclass(frozen=True)
class Tag:
    name: str
    commit: str
    series: str
    """The text before the version, without a `v`. A repository may tag several things, as in `gguf-v0.17.1`."""
    version: str


@dataclass(frozen=True)
class PinMove:
    commit: str
    version: str | None = None
    """The recipe's new version. None raises its revision."""
    tag: str | None = None
    may_be_behind: bool = False
    """Whether the pin may already be past this commit. Only the git history can tell."""


def is_step_forward(pinned: str, offered: str) -> bool:
    """Whether `offered` is newer. A pin moves to a pre-release only from another pre-release."""
    return version_order(pinned) < version_order(offered) and (is_prerelease(pinned) or not is_prerelease(offered))


def read_tag(name: str, commit: str) -> Tag | None:
    found = _TAG.fullmatch(name)
    if found is None:
        return None
    try:
        usual = str(Version(found["version"]))
    except InvalidVersion:
        return None
    # A version cannot contain a dash, because that separates it from the revision.
    version = usual if "-" in found["version"] else found["version"]
    return Tag(name, commit, found["prefix"].lower().removesuffix("v"), version)


def read_refs(listing: str) -> tuple[str | None, list[Tag]]:
    """HEAD's commit and the version tags, from the output of `git ls-remote`."""
    commits = {name: commit for commit, name in re.findall(r"(?m)^([0-9a-f]{40})\t(\S+)$", listing)}
    # An annotated tag is listed twice: as its own object, and with `^{}` as its commit.
    tags = (
        read_tag(name.removeprefix("refs/tags/"), commits.get(f"{name}^{{}}", commit))
        for name, commit in commits.items()
        if name.startswith("refs/tags/") and not name.endswith("^{}")
    )
    return commits.get("HEAD"), [tag for tag in tags if tag]


def _followed(tags: Sequence[Tag], commit: str) -> list[Tag]:
    """The tags of the pin's series. If the pin has no tag, the release tags, or else the build tags."""
    own = {tag.series for tag in tags if tag.commit == commit}
    usual = (_RELEASES, _BUILDS)
    for series in (*(each for each in usual if each in own), *sorted(own), *usual):
        if members := [tag for tag in tags if tag.series == series]:
            return sorted(members, key=lambda tag: version_order(tag.version))
    return []


def _build_version(version: str, pinned: Tag | None, newest: Tag) -> str | None:
    """The new version for a build tag. It changes only if the old one is a number, or ends in the pinned build's."""
    if version.isdecimal():
        return newest.version
    found = re.fullmatch(rf"(.*\D){re.escape(pinned.version)}", version) if pinned else None
    return found[1] + newest.version if found else None


def next_pin(commit: str, version: str, head: str | None, tags: Sequence[Tag]) -> PinMove | None:
    """`commit` and `version` are the recipe's. A source with no tags to follow moves to its HEAD."""
    followed = _followed(tags, commit)
    if not followed:
        return PinMove(head) if head and head != commit else None
    pinned = next((tag for tag in reversed(followed) if tag.commit == commit), None)
    is_build = followed[0].series == _BUILDS
    unpinned_floor = "0" if is_build else version
    floor = pinned.version if pinned else unpinned_floor
    later = [tag for tag in followed if is_step_forward(floor, tag.version)]
    finals = [tag for tag in later if not is_prerelease(tag.version)]
    newest = next(reversed(finals or later), pinned)
    if newest is None:
        return None
    offered = _build_version(version, pinned, newest) if is_build else newest.version
    new_version = offered if offered and version_order(version) < version_order(offered) else None
    if newest.commit == commit and new_version is None:
        return None
    return PinMove(newest.commit, new_version, newest.name, may_be_behind=pinned is None)
