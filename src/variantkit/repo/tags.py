"""The names of a repository's tags. Pure."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable

from variantkit.errors import InputError
from variantkit.model.release.versions import CHANNEL_PATTERN, STABLE, release_order

MAX_TAGS = 1_000_000
_ENGINE = r"(?P<engine>[a-z][a-z0-9_-]{0,39})"
_RELEASE = r"(?P<release>[0-9][A-Za-z0-9._]{0,39}-[0-9]{1,9})"
VERSION_TAG = re.compile(f"{_ENGINE}-{_RELEASE}")
NOTICE_TAG = re.compile(rf"{_ENGINE}\.(?:(?P<state>held|yanked)|in\.(?P<channel>{CHANNEL_PATTERN}))\.{_RELEASE}")
PART_TAG = re.compile(r"part-[0-9a-f]{32}")
_OWN_TAG = re.compile(
    r"(?:part|entry|release|sbom|original|subset|signature|sha256|claim|changing|pruning)-[0-9a-f]{10}.*"
)


def too_many_tags(reference: str) -> InputError:
    return InputError(f"{reference} may have at most {MAX_TAGS} tags.", "Use a repository of its own.")


def short_digest(digest: str) -> str:
    return digest.removeprefix("sha256:")[:32]


def part_tag(key: str) -> str:
    return f"part-{key}"


def entry_tag(digest: str) -> str:
    """For a manifest that has no part's tag to keep it from being collected."""
    return f"entry-{short_digest(digest)}"


def channel_tag(engine: str, channel: str = STABLE) -> str:
    return engine if channel == STABLE else f"{engine}.{channel}"


def newest_tag(engine: str, channel: str = STABLE) -> str:
    """Moved just after the channel's own tag, so that setting that one back shows."""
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
    """With no `subset_digest`, the start that all the release's subsets share."""
    return f"subset-{short_digest(release_digest)}-{short_digest(subset_digest)}"


def signature_tag(digest: str) -> str:
    return f"signature-{short_digest(digest)}"


def referrers_tag(digest: str) -> str:
    return digest.replace(":", "-")


def releases_by_engine(tags: Iterable[str]) -> dict[str, list[str]]:
    """Each engine's `VERSION-REVISION`s, oldest first."""
    releases = defaultdict(list)
    for found in filter(None, map(VERSION_TAG.fullmatch, tags)):
        releases[found["engine"]].append(found["release"])
    return {engine: sorted(releases[engine], key=release_order) for engine in sorted(releases)}


def is_reserved(tag: str, engines: Container[str]) -> bool:
    """Whether a repository of these engines uses the tag, or would take it for one of its own."""
    if any(pattern.fullmatch(tag) for pattern in (VERSION_TAG, NOTICE_TAG, _OWN_TAG)):
        return True
    return tag.partition(".")[0] in engines
