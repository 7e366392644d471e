"""Which of an engine's releases each channel offers, by the names of a repository's tags alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from variantkit.model.release.versions import STABLE, is_older_release, is_prerelease
from variantkit.oci.repository import Repository, partial_list, until_caught_up
from variantkit.repo.documents import Release, is_release_index
from variantkit.repo.tags import NOTICE_TAG, hold_tag, moving_tags, promotion_tag, releases_by_engine, yank_tag


def release_under(repository: Repository, tag: str) -> Release | None:
    """None also if the tag is damaged, or holds another tool's image."""
    content = repository.find_sound_manifest(tag)
    return Release.decode(content) if content and is_release_index(content) else None


@dataclass(frozen=True)
class Catalog:
    """A release is `VERSION-REVISION`. Each fact has a tag of its own, so writers at once lose none."""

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
        """For a writer. What it says of these releases, and of each channel's present and next one, is checked."""
        for _ in until_caught_up():
            tags = set(repository.tags())
            catalog = cls.of(tags, engine)
            channels = {STABLE, *catalog.channels}
            moving = [tag for channel in channels for tag in moving_tags(engine, channel)]
            present = (each.engine.release for each in (release_under(repository, tag) for tag in moving) if each)
            heads = (
                head for channel in channels for head in catalog.members(channel)[-1:] + catalog.offered(channel)[-1:]
            )
            unlisted = repository.first_unlisted(catalog.tags_about({*releases, *present, *heads}), tags)
            if unlisted is None:
                return catalog
        raise partial_list(repository, f"it lacks {unlisted}")

    def tags_about(self, releases: Iterable[str]) -> Iterator[str]:
        """Those that would say where these releases stand, whether they exist or not."""
        engine, channels = self.engine, self.channels
        for release in releases:
            yield from (f"{engine}-{release}", hold_tag(engine, release), yank_tag(engine, release))
            further = {*channels, STABLE} - set(self.channels_of(release))
            yield from (promotion_tag(engine, release, channel) for channel in further)

    def channels_of(self, release: str) -> list[str]:
        """Also of a yanked release, which they no longer offer."""
        usual = () if release in self.held else (STABLE,)
        return sorted({*usual, *self.promoted.get(release, ())})

    @property
    def channels(self) -> list[str]:
        return sorted({channel for release in self.releases for channel in self.channels_of(release)})

    def members(self, channel: str) -> list[str]:
        """Oldest first, and with pre-releases."""
        return [each for each in self.releases if channel in self.channels_of(each) and each not in self.yanked]

    def offered(self, channel: str) -> list[str]:
        """The members that its followers can get: the stable channel passes over pre-releases."""
        return [each for each in self.members(channel) if channel != STABLE or not is_prerelease(each)]

    def head(self, channel: str = STABLE) -> str | None:
        return next(reversed(self.offered(channel)), None)

    def before(self, release: str, channel: str) -> str | None:
        """Where a channel's followers go when `release` is yanked."""
        return next((each for each in reversed(self.offered(channel)) if is_older_release(each, release)), None)

    def revisions(self, version: str) -> list[str]:
        """`version` may name its revision too."""
        return [release for release in self.releases if version in (release, release.rpartition("-")[0])]

    def best_revision(self, version: str) -> str | None:
        """The newest in the stable channel, or else the newest that is not yanked, or else the newest."""
        revisions = self.revisions(version)
        sound = [release for release in revisions if release not in self.yanked]
        stable = [release for release in sound if STABLE in self.channels_of(release)]
        return next(reversed(stable or sound or revisions), None)


def catalogs(tags: Iterable[str]) -> dict[str, Catalog]:
    """By engine. A yank outlasts its release, so a catalog may have notices and no release."""
    tags = list(tags)
    found = {engine: Catalog(engine, releases) for engine, releases in releases_by_engine(tags).items()}
    for notice in filter(None, map(NOTICE_TAG.fullmatch, tags)):
        catalog = found.setdefault(notice["engine"], Catalog(notice["engine"]))
        if notice["channel"]:
            catalog.promoted[notice["release"]].add(notice["channel"])
        else:
            (catalog.held if notice["state"] == "held" else catalog.yanked).add(notice["release"])
    return found
