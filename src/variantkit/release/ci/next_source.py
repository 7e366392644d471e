"""Asks upstream, and the package that carries its tree, which source a recipe's pin should move to."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, VariantkitError
from variantkit.model.recipe.recipe import Recipe, RecipeChanges, Source
from variantkit.model.release.versions import tags_for
from variantkit.net.downloads import download
from variantkit.net.github import GitHub, repository_of
from variantkit.net.package_index import find_sdist
from variantkit.release.ci.git_tags import PinMove, Tag, is_step_forward, next_pin, read_refs, read_tag
from variantkit.reporter import Reporter
from variantkit.sources import npm
from variantkit.sources.git import first_ref, is_ancestor, remote_refs
from variantkit.sources.overrides import other_revision
from variantkit.sources.source_tree import SourceTree
from variantkit.sources.sources import Sources, unpack_source
from variantkit.system.files import file_digest, scratch_directory
from variantkit.toolchains.node import CondaNode

_NO_COMMIT, _UNASKED_COMMIT = "none", ""


@dataclass(frozen=True)
class Update:
    label: str
    pin: dict[str, str | bool]
    """The source's keys that change. With `git`, they replace all the others."""
    version: str | None
    """The recipe's new version. None raises its revision."""


@dataclass(frozen=True)
class NextSource:
    project: Project
    recipe: Recipe
    reporter: Reporter
    dry_run: bool

    @property
    def repository(self) -> str | None:
        """The one that the pin follows."""
        return self.recipe.source.git or self.recipe.upstream

    @cached_property
    def _refs(self) -> tuple[str | None, list[Tag]]:
        """HEAD and the version tags. A mirror of GitHub's API knows only the tags' names."""
        url = self.repository or ""
        on_github = repository_of(url) if os.environ.get("VARIANTKIT_GITHUB_API") else None
        try:
            if on_github and not self.recipe.source.git:
                releases = GitHub(on_github, self.reporter).releases()
                head, tags = None, [tag for each in releases if (tag := read_tag(each.tag, _UNASKED_COMMIT))]
            else:
                head, tags = read_refs(remote_refs(url))
        except VariantkitError as error:
            message = f"Upstream could not be asked, so it may be ahead of {self.recipe.version}. {error.message}"
            raise BuildError(message, error.hint) from None
        if not head and not tags:
            raise BuildError(f"{url} has no default branch and no version tag.", "Check the URL.")
        return head, tags

    @cached_property
    def _newest_package(self) -> Update | None:
        """Its `version` is the one that its tree declares."""
        source = self.recipe.source
        if not (name := source.pypi or source.npm):
            return None
        with scratch_directory(cache_directory() / "tmp") as scratch:
            archive = scratch / "archive"
            if source.npm:
                version, url = npm.download(name, None, archive, self.reporter, CondaNode()), None
            else:
                version, url = find_sdist(name, None)
            if not is_step_forward(source.version or "0", version):
                return None
            if url:
                download(url, archive, self.reporter)
            (scratch / "tree").mkdir()
            tree = SourceTree(unpack_source(archive, scratch / "tree") / (source.subdirectory or ""))
            if not tree.has_file("CMakeLists.txt"):
                raise BuildError(f"{name} {version} no longer has the engine's tree.", "Update the recipe by hand.")
            sha256 = file_digest(archive).removeprefix("sha256:")
            return Update(f"{name} {version}", {"version": version, "sha256": sha256}, tree.version)

    def _if_later(self, version: str | None) -> str | None:
        return version if version and is_step_forward(self.recipe.version, version) else None

    def in_package(self) -> Update | None:
        """A newer release of the package that the pin is in."""
        found = self._newest_package
        return Update(found.label, found.pin, self._if_later(found.version)) if found else None

    def _commit_of(self, move: PinMove) -> str:
        if move.commit != _UNASKED_COMMIT:
            return move.commit
        message = f"Upstream has {move.tag}, but git cannot tell its commit."
        try:
            found = first_ref(self.repository or "", [f"refs/tags/{move.tag}"])
        except BuildError as error:
            raise BuildError(f"{message} {error.message}", error.hint) from None
        if found is None:
            raise BuildError(message, "Check that VARIANTKIT_GITHUB_API is a mirror of that repository.")
        return found[1]

    def _declared_version(self, source: Source) -> str | None:
        name = self.recipe.name
        changed = self.project.changing(name, RecipeChanges(source=source))
        return SourceTree(Sources(changed, name, self.reporter).unpatched_tree()).version

    def _update_to(self, move: PinMove) -> Update:
        source, label = self.recipe.source, move.tag or move.commit
        if source.git:
            return Update(label, {} if move.commit == source.commit else {"commit": move.commit}, move.version)
        # A package is the smaller download, so the pin stays in it if it has that version.
        with suppress(VariantkitError):
            if move.version and (packaged := self._newest_package) and packaged.version == move.version:
                return packaged
        if self.dry_run and move.version:
            return Update(label, {}, move.version)
        pin: dict[str, str | bool] = {"git": self.repository or "", "commit": self._commit_of(move), "submodules": True}
        return Update(label, pin, move.version or self._if_later(self._declared_version(Source.model_validate(pin))))

    def newest(self) -> Update | None:
        """None if upstream is not ahead of the pin."""
        source, version, url = self.recipe.source, self.recipe.version, self.repository or ""
        move = next_pin(source.commit or _NO_COMMIT, version, *self._refs)
        if move is None:
            return None
        if source.git:
            is_past = move.may_be_behind and is_ancestor(url, move.commit, source.commit or "")
        elif move.version:
            is_past = False
        elif source.upstream_commit:
            is_past = is_ancestor(url, self._commit_of(move), source.upstream_commit)
        else:
            is_past = bool(move.tag) and version.isdecimal()  # a build's number, which that tag does not exceed
        return None if is_past else self._update_to(move)

    def named(self, target: str) -> Update | None:
        """For `bump ENGINE@TARGET`, which may also go back. None if that is the pin."""
        recipe = self.recipe
        tags = {tag.name: tag for tag in self._refs[1]}
        if tag := next((tags[name] for name in tags_for(target) if name in tags), None):
            # A build's number is no version for a recipe whose versions are releases.
            version = tag.version if tag.version.isdecimal() == recipe.version.isdecimal() else None
            move = PinMove(tag.commit, None if version == recipe.version else version, tag.name)
            is_pinned = tag.commit == recipe.source.commit if recipe.source.git else version == recipe.version
            return None if is_pinned and not move.version else self._update_to(move)
        other = other_revision(recipe.model_copy(update={"upstream": self.repository}), target)
        return self._update_to(PinMove(other.source.commit or "", other.version)) if other.source else None
