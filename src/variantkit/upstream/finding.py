"""Asks GitHub for the release that a version means, or for the newest that is ready."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from pydantic import TypeAdapter, ValidationError

from variantkit.errors import InputError, IntegrityError, NotFoundError, NothingFitsError
from variantkit.model.base import EngineVersion, key_of, some_of
from variantkit.model.recipe.recipe import Recipe
from variantkit.model.recipe.releases import Releases
from variantkit.model.release.engine import Engine
from variantkit.model.release.versions import is_prerelease, tags_for, version_of_tag
from variantkit.net.downloads import cached_download
from variantkit.net.github import GitHub, GitHubRelease, repository_of
from variantkit.reporter import Reporter
from variantkit.system.machine import SYSTEM
from variantkit.upstream.assets import Download, Wanted

_RECENT = 4
"""An archive that this many releases in a row lack is no longer made, and is not waited for."""
_POINTER_BYTES = 256
OTHER_SOURCES = (
    "`install --from source` compiles it."
    if SYSTEM.target.can_build
    else "--from also takes a registry, or oci:DIR with parts that were built on Linux: see docs/how-to/windows.md."
)


@dataclass(frozen=True)
class UpstreamRelease:
    engine: Engine
    """As the recipe describes it. An archive may hold other programs."""
    repository: str
    release: GitHubRelease
    table: Releases
    downloads: Sequence[Download]

    @property
    def family(self) -> str:
        """The archives of one release come from one commit, so a module from one works with the core of another."""
        return key_of(self.engine.name, self.repository, self.release.tag)

    @property
    def digests(self) -> dict[str, str]:
        """Of every asset, by its name."""
        return {asset.name: f"sha256:{asset.sha256}" for asset in self.release.uploaded if asset.sha256}


def _version(tag: str) -> str | None:
    try:
        return TypeAdapter(EngineVersion).validate_python(version_of_tag(tag))
    except ValidationError:
        return None


class ReleaseFinder:
    def __init__(self, recipe: Recipe, wanted: Wanted, reporter: Reporter) -> None:
        repository = repository_of(recipe.upstream)
        if recipe.releases is None or repository is None:
            message = f"The recipe of {recipe.name} names no binaries that its makers release."
            raise InputError(message, f"{OTHER_SOURCES} To add them to the recipe, see docs/upstream.md.")
        self._recipe, self._table, self._wanted, self._reporter = recipe, recipe.releases, wanted, reporter
        self._github = GitHub(repository, reporter)
        runtime = wanted.gpu.runtime if wanted.gpu.is_named else None
        self._subject = " or ".join(wanted.platforms) + (f" with {runtime}" if runtime else "")
        if not any(self._table.serves(platform, runtime) for platform in wanted.platforms):
            message = f"The makers of {recipe.name} release no binaries for {self._subject}."
            raise NothingFitsError(message, f"{'Try another --gpu. ' if runtime else ''}{OTHER_SOURCES}")

    def _found(self, version: str, release: GitHubRelease) -> UpstreamRelease:
        engine = Engine.of(self._recipe).model_copy(update={"version": version, "revision": 1, "foreign": True})
        downloads = self._wanted.among(release, self._table)
        return UpstreamRelease(engine, self._github.repository, release, self._table, downloads)

    def _coverage(self, found: UpstreamRelease) -> int:
        return self._wanted.coverage(found.downloads)

    def usable(self) -> Iterator[UpstreamRelease]:
        """The recent releases that have what is wanted, newest first."""
        for release in self._github.releases():
            version = _version(release.tag)
            if version and not is_prerelease(version) and self._coverage(found := self._found(version, release)):
                yield found

    def newest(self) -> UpstreamRelease:
        """Assets are uploaded one by one, so a release gives way to a recent one that has more of those wanted."""
        usable = self.usable()
        first = next(usable, None)
        if first is None:
            message = f"No recent release of {self._github.repository} has an archive for {self._subject}."
            raise NotFoundError(message, f"Try an older one with ENGINE@TAG, or upgrade variantkit. {OTHER_SOURCES}")
        rivals = islice(usable, _RECENT - 1) if self._wanted.runtimes or len(self._wanted.platforms) > 1 else ()
        best = max(chain([first], rivals), key=self._coverage)
        if best is not first:
            self._reporter.note(f"{first.release.tag} lacks some archives so far, so {best.release.tag} is used.")
        return best

    def _pointed_to(self, release: GitHubRelease) -> GitHubRelease | None:
        pointer = next((asset for asset in release.uploaded if asset.name == self._table.pointer), None)
        if pointer is None or pointer.sha256 is None or pointer.size > _POINTER_BYTES:
            return None
        with cached_download(pointer.sha256, pointer.address, self._reporter) as file:
            tag = file.read_text(encoding="utf-8-sig", errors="replace").strip()
        return self._github.release(tag) if re.fullmatch(r"\w[\w.+-]*", tag, re.ASCII) else None

    def named(self, text: str) -> UpstreamRelease:
        """`text` is a tag, a version, or a version with its revision, which is always 1."""
        tags = tags_for(text.removesuffix("-1"))
        release = next(filter(None, map(self._github.release, tags)), None)
        version = _version(release.tag) if release else None
        if release is None or version is None:
            hint = f"`variantkit list --from upstream` shows the recent ones. {OTHER_SOURCES}"
            raise NotFoundError(f"{self._github.repository} has no release {tags[0]}.", hint)
        found = self._found(version, release)
        if not found.downloads and (pointed_to := self._pointed_to(release)):
            found = self._found(version, pointed_to)
        if not self._coverage(found):
            has_digests = all(asset.sha256 for asset in found.release.uploaded)
            fault = f"has no archive for {self._subject}" if has_digests else "states no digests to check its files by"
            hint = f"Name another release. {OTHER_SOURCES}"
            raise NothingFitsError(f"{found.release.tag} of {self._github.repository} {fault}.", hint)
        return found

    def find(self, version: str | None) -> UpstreamRelease:
        return self.named(version) if version else self.newest()


def pinned_downloads(found: UpstreamRelease, pinned: Mapping[str, str]) -> list[Download]:
    """Leaves out what was added to the release after a lock was written. Raises if a pinned asset has changed."""
    digests = found.digests
    used = (asset.name for download in found.downloads for asset in download.assets)
    changed = [name for name in used if pinned.get(name, digests[name]) != digests[name]]
    changed += [each.asset.name for each in found.downloads if each.has_core and each.asset.name not in pinned]
    if changed:
        raise IntegrityError(
            f"In {found.release.tag} of {found.repository}, {some_of(changed)} is not what the lock says.",
            "Nothing was downloaded. If the change is expected, give --write-lock in place of --locked.",
        )
    return [download for download in found.downloads if all(asset.name in pinned for asset in download.assets)]
