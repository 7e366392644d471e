"""Pins and fetches an engine's source."""

import os
import shutil
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path

from variantkit.archives.extraction import EPOCH
from variantkit.archives.packages import unpack
from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, InputError, IntegrityError
from variantkit.model.base import key_of
from variantkit.model.install.cost import MEGABYTE, Cost
from variantkit.model.recipe.recipe import RecipeChanges
from variantkit.net.downloads import download
from variantkit.net.package_index import find_sdist
from variantkit.plan import Inputs
from variantkit.reporter import SILENT, Reporter
from variantkit.sources import npm
from variantkit.sources.fitting import fit
from variantkit.sources.git import check_out, git_environment, is_local
from variantkit.sources.native import NATIVE_ADDITIONS, READ_BY_EVERY_PART, sources_for
from variantkit.sources.source_tree import SourceTree
from variantkit.system.files import file_digest, locked, scratch_directory, user_path
from variantkit.system.processes import Outcome, run


def _source_files(root: Path) -> Iterator[Path]:
    """Everything but version control and build trees."""
    for directory, folders, names in os.walk(root):
        here = Path(directory)
        links = [name for name in folders if (here / name).is_symlink()]
        folders[:] = sorted(
            name for name in folders if name != ".git" and not (here / name / "CMakeCache.txt").exists()
        )
        yield from (here / name for name in sorted(names + links) if name != ".git")


def tree_key(root: Path) -> str:
    return key_of([
        (path.relative_to(root).as_posix(), str(path.readlink()) if path.is_symlink() else file_digest(path))
        for path in _source_files(root)
    ])  # fmt: skip


@cache
def native_key(*paths: Path) -> str:
    """Of variantkit's own files, which do not change while it runs. A matrix asks once for each engine."""
    return key_of([file_digest(path) if path.is_file() else tree_key(path) for path in paths])


class Sources:
    """One recipe's source and patches."""

    def __init__(  # noqa: PLR0913
        self,
        project: Project,
        engine: str,
        reporter: Reporter = SILENT,
        *,
        with_page: bool = True,
        is_offline: bool = False,
        node: npm.Node | None = None,
    ) -> None:
        """`reporter` hears what is left out of a source that is not the recipe's own. `node` stands in for npm."""
        self._recipe = recipe = project.recipe(engine) if with_page else project.recipe(engine).without_page()
        self._changes, self._variants = project.changes.get(engine, RecipeChanges()), project.variants
        self._reporter, self._is_offline, self._node = reporter, is_offline, node
        beside = project.recipe_path(engine).resolve().parent
        self._source = source = recipe.source
        self._directory = (beside / user_path(source.path)).resolve() if source.path is not None else None
        self._patch_files = {name: project.recipe_file(engine, name) for name in recipe.patches}
        worker = recipe.localai.worker if recipe.localai else None
        self.worker = project.recipe_file(engine, worker) if worker else None
        for path in filter(None, (self._directory, *self._patch_files.values(), self.worker)):
            if not path.exists():
                raise InputError(f"The recipe for {engine} names {path}, which does not exist.", "Correct the path.")
        pin = tree_key(self._directory) if self._directory else source.commit or source.sha256
        self._key = key_of(pin, source.subdirectory, source.submodules)

    @cached_property
    def _patches(self) -> dict[str, str]:
        """The digest of each patch to apply. Another source does without the dispensable ones that do not suit it."""
        recipe, files = self._recipe, self._patch_files
        dispensable = (
            (*recipe.optional_patches, recipe.page and recipe.page.patch) if recipe.is_for_other_source else ()
        )
        return {
            name: file_digest(file)
            for name, file in files.items()
            if name not in dispensable or _patched(file, self.unpatched_tree(), is_trial=True).ok
        }

    @cached_property
    def inputs(self) -> Inputs:
        """For a source that is not the recipe's own, this fetches it, to see how much of the recipe suits it."""
        recipe, patches = self._recipe, dict(self._patches)
        if recipe.is_for_other_source:
            tree = SourceTree(self._other_tree(patches))
            recipe, left_out = fit(recipe, tree, self._changes, self._variants, patches.keys())
            for line in left_out:
                self._reporter.warn(line)
        additions = {kind: native_key(*sources_for(kind)) for kind in (*NATIVE_ADDITIONS, *recipe.runtimes)}
        if recipe.page and recipe.page.patch:
            # It changes only the core, so builds with and without the page share every module.
            additions["core"] = key_of(additions["core"], patches.pop(recipe.page.patch))
        return Inputs(
            recipe,
            source=self._key,
            patches=tuple(patches.values()),
            engine_cmake=native_key(*READ_BY_EVERY_PART),
            additions=additions,
            worker=file_digest(self.worker) if self.worker else None,
        )

    def _cached(self, patches: Mapping[str, str]) -> Path:
        return cache_directory() / "sources" / key_of(self._key, tuple(patches.values()))

    def _is_at_hand(self, patches: Mapping[str, str]) -> bool:
        is_on_this_machine = self._directory or is_local(self._source.url or self._source.git or "")
        return bool(is_on_this_machine) or self._cached(patches).exists() or self._cached({}).exists()

    def cost(self) -> Cost:
        if self._is_at_hand(self._patches):
            return Cost()
        client = npm.client_cost(self._node) if self._source.npm else Cost()
        return Cost({f"{self._recipe.name}'s source": (self._recipe.megabytes or 0) * MEGABYTE}) + client

    def tree(self, reporter: Reporter) -> Path:
        """A patched copy in the cache. Engines write into their trees, so not even a `path` is used in place."""
        return self._tree(self._patches, reporter)

    def unpatched_tree(self) -> Path:
        return self._other_tree({})

    def _other_tree(self, patches: Mapping[str, str]) -> Path:
        if self._is_offline and not self._is_at_hand(patches):
            message = f"--offline fetches nothing, and this needs {self._recipe.name}'s source."
            raise BuildError(message, "Leave --offline out once, or give --source DIR.")
        return self._tree(patches, self._reporter)

    def _tree(self, patches: Mapping[str, str], reporter: Reporter) -> Path:
        ready = self._cached(patches)
        with locked(ready.with_suffix(".lock"), reporter):
            if not ready.exists():
                with scratch_directory(ready.parent) as scratch:
                    if self._cached({}).exists():
                        top = shutil.copytree(self._cached({}), scratch / "tree", symlinks=True)
                    else:
                        top = self._fetch(scratch, reporter) / (self._source.subdirectory or "")
                    if not (top / "CMakeLists.txt").is_file():
                        raise InputError("The source has no CMakeLists.txt at its top.", "Check source.subdirectory.")
                    for name in patches:
                        _apply(self._patch_files[name], top)
                    top.rename(ready)
        return ready

    def _fetch(self, scratch: Path, reporter: Reporter) -> Path:
        source, tree = self._source, scratch / "tree"
        tree.mkdir()
        if self._directory:
            _copy(self._directory, tree)
            return tree
        if source.git:
            with reporter.task(f"Fetching {source.git}"):
                check_out(source, scratch / "clone", is_offline=self._is_offline)
            _copy(scratch / "clone", tree)
            return tree
        archive = scratch / "archive"
        if source.npm:
            npm.download(source.npm, source.version, archive, reporter, self._node)
        else:
            download(source.url or find_sdist(source.pypi or "", source.version)[1], archive, reporter)
        if (found := file_digest(archive)) != f"sha256:{source.sha256}":
            raise IntegrityError(
                f"The source of {self._recipe.name} has digest {found}, not the pinned sha256:{source.sha256}.",
                "Try again. Change the pin only if you know why the archive changed.",
            )
        top = unpack_source(archive, tree)
        # A leftover submodule pointer makes llama's CMake depend on a file that is not there.
        for leftover in [path for path in top.rglob(".git") if not path.is_dir()]:
            leftover.unlink()
        return top


def unpack_source(archive: Path, tree: Path) -> Path:
    """Returns the archive's one top directory, if it has one."""
    unpack(archive, tree)
    entries = list(tree.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else tree


def _copy(origin: Path, tree: Path) -> None:
    for path in _source_files(origin):
        copy = tree / path.relative_to(origin)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy, follow_symlinks=False)
        os.utime(copy, (EPOCH, EPOCH), follow_symlinks=False)


def _patched(patch: Path, top: Path, *, is_trial: bool = False) -> Outcome:
    if shutil.which("patch"):
        return run(["patch", "-p1", "--batch", "--forward", *(["--dry-run"] if is_trial else []), "-i", patch], cwd=top)
    env = git_environment() | {"GIT_DIR": os.devnull}
    return run(["git", "apply", *(["--check"] if is_trial else []), patch], cwd=top, env=env)


def _apply(patch: Path, top: Path) -> None:
    outcome = _patched(patch, top)
    if not outcome.ok:
        details = (outcome.stdout + outcome.stderr).strip()
        raise BuildError(
            f"{patch.name} does not apply:\n{details}",
            "Update the patch for this source, or print the recipe with `variantkit recipe` and take it out.",
        )
