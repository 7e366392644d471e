"""The names of the tags that variantkit writes in a repository."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable

from variantkit.model.release.versions import CHANNEL_PATTERN, STABLE, release_order

_ENGINE = r"(?P<engine>[a-z][a-z0-9_-]{0,39})"
_RELEASE = r"(?P<release>[0-9][A-Za-z0-9._]{0,39}-[0-9]{1,9})"
VERSION_TAG = re.compile(f"{_ENGINE}-{_RELEASE}")
STATUS_TAG = re.compile(rf"{_ENGINE}\.(?:(?P<state>held|yanked)|in\.(?P<channel>{CHANNEL_PATTERN}))\.{_RELEASE}")
PART_TAG = re.compile(r"part-[0-9a-f]{32}")
_OWN_TAG = re.compile(
    r"(?:part|entry|release|sbom|original|subset|signature|sha256|claim|changing|pruning)-[0-9a-f]{10}.*"
)


def short_digest(digest: str) -> str:
    return digest.removeprefix("sha256:")[:32]


def part_tag(key: str) -> str:
    return f"part-{key}"


def entry_tag(digest: str) -> str:
    """For a manifest that cannot have a part's tag. Without any tag, a registry would delete it."""
    return f"entry-{short_digest(digest)}"


def channel_tag(engine: str, channel: str = STABLE) -> str:
    return engine if channel == STABLE else f"{engine}.{channel}"


def newest_tag(engine: str, channel: str = STABLE) -> str:
    """A second tag on the channel's release. It reveals that the first has been set back."""
    return f"{channel_tag(engine, channel)}.newest"


def moving_tags(engine: str, channel: str = STABLE) -> tuple[str, str]:
    return channel_tag(engine, channel), newest_tag(engine, channel)


def hold_tag(engine: str, release: str) -> str:
    return f"{engine}.held.{release}"


def promotion_tag(engine: str, release: str, channel: str) -> str:
    return f"{engine}.in.{channel}.{release}"


def yank_tag(engine: str, release: str) -> str:
    return f"{engine}.yanked.{release}"


def release_tag(digest: str) -> str:
    return f"release-{short_digest(digest)}"


def sbom_tag(digest: str) -> str:
    return f"sbom-{short_digest(digest)}"


def original_tag(digest: str) -> str:
    return f"original-{short_digest(digest)}"


def subset_tag(release_digest: str, subset_digest: str = "") -> str:
    """Without `subset_digest`, this is the prefix that all of the release's subsets share."""
    return f"subset-{short_digest(release_digest)}-{short_digest(subset_digest)}"


def signature_tag(digest: str) -> str:
    return f"signature-{short_digest(digest)}"


def releases_by_engine(tags: Iterable[str]) -> dict[str, list[str]]:
    """Each engine's `VERSION-REVISION`s, oldest first."""
    releases = defaultdict(list)
    for found in filter(None, map(VERSION_TAG.fullmatch, tags)):
        releases[found["engine"]].append(found["release"])
    return {engine: sorted(releases[engine], key=release_order) for engine in sorted(releases)}


def is_reserved(tag: str, engines: Container[str]) -> bool:
    """Whether a repository of these engines uses this tag, or would mistake it for one of its own."""
    if any(pattern.fullmatch(tag) for pattern in (VERSION_TAG, STATUS_TAG, _OWN_TAG)):
        return True
    return tag.partition(".")[0] in engines
