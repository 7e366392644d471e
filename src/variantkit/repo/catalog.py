"""Which of an engine's releases each channel offers, worked out from the names of the tags alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from variantkit.model.release.tags import STATUS_TAG, hold_tag, moving_tags, promotion_tag, releases_by_engine, yank_tag
from variantkit.model.release.versions import STABLE, is_older_release, is_prerelease
from variantkit.oci.repository import Repository, incomplete_tag_list, until_caught_up
from variantkit.repo.index import find_intact_release


@dataclass(frozen=True)
class Catalog:
    """Releases are named `VERSION-REVISION`. Each fact has its own tag, so concurrent writers lose none."""

    engine: str
    releases: list[str] = field(default_factory=list)
    """Oldest first."""
    held: set[str] = field(default_factory=set)
    """Published with --no-promote. Any other release is in the stable channel from the start."""
    yanked: set[str] = field(default_factory=set)
    promoted: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The channels of each release that has been promoted."""

    @classmethod
    def read(cls, repository: Repository, engine: str) -> "Catalog":
        return cls.of(repository.tags(), engine)

    @classmethod
    def of(cls, tags: Iterable[str], engine: str) -> "Catalog":
        return catalogs(tag for tag in tags if tag.startswith(engine)).get(engine, cls(engine))

    @classmethod
    def confirmed(cls, repository: Repository, engine: str, *releases: str) -> "Catalog":
        """For a command that writes. See `confirmed_tags`."""
        return cls.of(confirmed_tags(repository, engine, *releases), engine)

    def tags_about(self, releases: Iterable[str]) -> Iterator[str]:
        """The tags that could affect these releases' status, whether they exist or not."""
        engine, channels = self.engine, self.channels
        for release in releases:
            yield from (f"{engine}-{release}", hold_tag(engine, release), yank_tag(engine, release))
            further = {*channels, STABLE} - set(self.channels_of(release))
            yield from (promotion_tag(engine, release, channel) for channel in further)

    def channels_of(self, release: str) -> list[str]:
        """The channels that a release is in. A yanked release stays in them, although they no longer offer it."""
        usual = () if release in self.held else (STABLE,)
        return sorted({*usual, *self.promoted.get(release, ())})

    @property
    def channels(self) -> list[str]:
        return sorted({channel for release in self.releases for channel in self.channels_of(release)})

    def members(self, channel: str) -> list[str]:
        """The channel's releases that are not yanked, oldest first, including pre-releases."""
        return [each for each in self.releases if channel in self.channels_of(each) and each not in self.yanked]

    def offered(self, channel: str) -> list[str]:
        """The members that users can get. The stable channel does not offer pre-releases."""
        return [each for each in self.members(channel) if channel != STABLE or not is_prerelease(each)]

    def head(self, channel: str = STABLE) -> str | None:
        return next(reversed(self.offered(channel)), None)

    def before(self, release: str, channel: str) -> str | None:
        """The release that the channel's users go back to if `release` is yanked."""
        return next((each for each in reversed(self.offered(channel)) if is_older_release(each, release)), None)

    def revisions(self, version: str) -> list[str]:
        """The releases of a version. `version` may also be a whole `VERSION-REVISION`."""
        return [release for release in self.releases if version in (release, release.rpartition("-")[0])]

    def best_revision(self, version: str) -> str | None:
        """The newest in the stable channel, or else the newest that is not yanked, or else the newest."""
        revisions = self.revisions(version)
        unyanked = [release for release in revisions if release not in self.yanked]
        stable = [release for release in unyanked if STABLE in self.channels_of(release)]
        return next(reversed(stable or unyanked or revisions), None)


def catalogs(tags: Iterable[str]) -> dict[str, Catalog]:
    """Each engine's catalog. A yank is kept after its release is deleted, so a catalog may have no release."""
    tags = list(tags)
    found = {engine: Catalog(engine, releases) for engine, releases in releases_by_engine(tags).items()}
    for status in filter(None, map(STATUS_TAG.fullmatch, tags)):
        catalog = found.setdefault(status["engine"], Catalog(status["engine"]))
        if status["channel"]:
            catalog.promoted[status["release"]].add(status["channel"])
        else:
            (catalog.held if status["state"] == "held" else catalog.yanked).add(status["release"])
    return found


def confirmed_tags(repository: Repository, engine: str, *releases: str) -> set[str]:
    """The repository's tags, from a list that lacks none that a writer's decision rests on.

    Those are the tags about `releases`, and about the release that each channel offers now or should offer.
    """
    for _ in until_caught_up():
        tags = set(repository.tags())
        catalog, relevant = Catalog.of(tags, engine), set(releases)
        for channel in {STABLE, *catalog.channels}:
            current = (find_intact_release(repository, tag) for tag in moving_tags(engine, channel))
            relevant.update(each.engine.release for each in current if each)
            relevant.update(catalog.members(channel)[-1:], catalog.offered(channel)[-1:])
        unlisted = repository.first_unlisted(catalog.tags_about(relevant), tags)
        if unlisted is None:
            return tags
    raise incomplete_tag_list(repository, f"it lacks {unlisted}")
