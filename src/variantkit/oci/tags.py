"""The names of a repository's tags. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterable

from variantkit.errors import InputError
from variantkit.model.versions import release_order

MAX_TAGS = 1_000_000
_VERSION_TAG = re.compile(r"(?P<engine>[a-z][a-z0-9_-]{0,39})-(?P<release>[0-9][A-Za-z0-9._]{0,39}-[0-9]{1,9})")


def too_many_tags(reference: str) -> InputError:
    return InputError(f"{reference} may have at most {MAX_TAGS} tags.", "Use a repository of its own.")


def _short(digest: str) -> str:
    return digest.removeprefix("sha256:")[:32]


def part_tag(key: str) -> str:
    return f"part-{key}"


def entry_tag(digest: str) -> str:
    """For a manifest that has no part's tag to keep it from being collected."""
    return f"entry-{_short(digest)}"


def newest_tag(engine: str) -> str:
    """Moved just after the engine's own tag, so that setting that one back shows."""
    return f"{engine}.newest"


def release_tag(digest: str) -> str:
    return f"release-{_short(digest)}"


def original_tag(digest: str) -> str:
    return f"original-{_short(digest)}"


def subset_tag(release_digest: str, subset_digest: str = "") -> str:
    """With no `subset_digest`, the start that all the release's subsets share."""
    return f"subset-{_short(release_digest)}-{_short(subset_digest)}"


def signature_tag(digest: str) -> str:
    return f"signature-{_short(digest)}"


def referrers_tag(digest: str) -> str:
    return digest.replace(":", "-")


def releases_by_engine(tags: Iterable[str]) -> dict[str, list[str]]:
    """Each engine's `VERSION-REVISION`s, oldest first."""
    releases = defaultdict(list)
    for found in filter(None, map(_VERSION_TAG.fullmatch, tags)):
        releases[found["engine"]].append(found["release"])
    return {engine: sorted(releases[engine], key=release_order) for engine in sorted(releases)}
